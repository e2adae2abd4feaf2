"""Forecasts one configuration of a running `tune_kernel`, built by Kernel Tuner's own rules."""

import contextlib
import importlib
import inspect
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from kernelcast.errors import KernelcastError, MissingExtraError
from kernelcast.forecast import Forecast
from kernelcast.forecaster.stages import forecast_launch
from kernelcast.gpus import Gpu, adjusted
from kernelcast.launch import Argument, Buffer, Dim3, Keyword, Launch
from kernelcast.toolchain import BuildOptions, KernelBinary, compile_source
from kernelcast.toolchain.triton import Tensor, stand_in

_CUDA_BACKENDS = ("CUDA", "CUPY", "NVCUDA", "PYCUDA")
_METERS = ("", "nvml_", "ps_", "pmt_")


def import_kernel_tuner(submodule: str) -> Any:
    try:
        return importlib.import_module(f"kernel_tuner.{submodule}")
    except ImportError as error:
        raise MissingExtraError("The Kernel Tuner strategy", "tuner") from error


@dataclass(frozen=True)
class KernelTunerJob:
    source: Any
    """Kernel Tuner's `KernelSource`."""
    options: Any
    """Its options of the kernel: the problem size, the arguments and so on."""
    build: BuildOptions

    @classmethod
    def of_caller(cls, cuda: int) -> "KernelTunerJob":
        """Read from the frame of `tune_kernel`, as not every runner keeps the compiler options."""
        code, frame = import_kernel_tuner("interface").tune_kernel.__code__, inspect.currentframe()
        while frame and frame.f_code is not code:
            frame = frame.f_back
        if frame is None:
            raise KernelcastError("pass the strategy to kernel_tuner.tune_kernel(strategy=...)")
        given = frame.f_locals
        source = given["kernelsource"]
        if source.lang not in _CUDA_BACKENDS:
            raise KernelcastError(
                f"only CUDA kernels can be forecast, and this one is {source.lang}; "
                "use another strategy"
            )
        flags = tuple(map(str, given["compiler_options"] or ()))
        return cls(source, given["kernel_options"], BuildOptions({}, (Path.cwd(),), flags, cuda))

    def shape(self, config: Mapping[str, Any]) -> tuple[Dim3, Dim3]:
        """The grid and the block."""
        options = self.options
        divisors = options.grid_div_x, options.grid_div_y, options.grid_div_z
        block, grid = import_kernel_tuner("util").setup_block_and_grid(
            options.problem_size, divisors, config, options.block_size_names
        )
        return grid, block

    def forecast(self, config: Mapping[str, Any], gpu: Gpu) -> Forecast:
        options, (grid, block) = self.options, self.shape(config)
        shared = import_kernel_tuner("util").get_smem_args(options.smem_args or {}, config)
        launch = Launch(
            grid,
            block,
            tuple(_argument(each, config) for each in options.arguments),
            int(shared.get("size", 0)),
        )
        binary = self._binary(config, gpu.arch, grid, block)
        symbols = tuple(Keyword(*each) for each in (options.cmem_args or {}).items())
        card = adjusted(
            gpu,
            config.get("nvml_gr_clock"),
            config.get("nvml_mem_clock"),
            None,
            config.get("nvml_pwr_limit"),
        )
        return forecast_launch(binary, replace(launch, symbols=symbols), card)

    def _binary(
        self, config: Mapping[str, Any], arch: str, grid: Dim3, block: Dim3
    ) -> KernelBinary:
        options, first = self.options, self.source.kernel_sources[0]
        is_file = isinstance(first, Path) or import_kernel_tuner("util").looks_like_a_filename(
            first
        )
        kernel, text, headers = self.source.prepare_list_of_files(
            options.kernel_name, config, grid, block, options.block_size_names
        )
        for name in config:  # so that clocks share a build
            if name.startswith("nvml_") and text.count(name) == 1:
                text = re.sub(rf"#define {name} .*\n", "", text)
        try:
            return compile_source(
                text, arch, kernel, self.build, str(first) if is_file else "kernel.cu"
            )
        finally:
            for header in headers.values():
                Path(header).unlink(missing_ok=True)


def objective_of(
    forecast: Forecast, config: Mapping[str, Any], metrics: Mapping[str, Any], objective: str
) -> float | None:
    """What Kernel Tuner would record if it measured the forecast; None if that does not tell."""
    result: dict[str, Any] = {**config, "time": forecast.time_s * 1e3}
    for meter in _METERS if forecast.energy_j is not None else ():
        result |= {f"{meter}energy": forecast.energy_j, f"{meter}power": forecast.power_w}
    for name, rule in metrics.items():
        with contextlib.suppress(Exception):  # it reads an observer that has no forecast
            result = import_kernel_tuner("util").process_metrics(result, {name: rule})
    value = result.get(objective)
    return float(value) if isinstance(value, int | float | np.number) else None


def _argument(given: Any, config: Mapping[str, Any]) -> Argument:
    if hasattr(given, "select_for_configuration"):
        given = given.select_for_configuration(config)
    if isinstance(given, np.ndarray) and given.dtype.kind not in "iub":  # integers may be indices
        is_real = given.dtype.name in ("float16", "float32", "float64")
        dtype, count = (f"f{given.itemsize * 8}", given.size) if is_real else ("u8", given.nbytes)
        return Buffer(dtype, (count,))
    plain: Any = given if isinstance(given, np.ndarray | np.generic) else stand_in(given)
    argument: Argument = plain.argument() if isinstance(plain, Tensor) else plain
    return argument
