"""What a worker does with a few configurations: compile, disassemble together, and forecast."""

import errno
import functools
import json
import os
import pickle
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from kernelcast.alternatives.recompiled import check_same_work
from kernelcast.errors import CompileError, InstallationError, KernelcastError
from kernelcast.forecast import Forecast
from kernelcast.forecaster.admission import admit
from kernelcast.forecaster.answer import answer_of
from kernelcast.forecaster.forecaster import Forecaster
from kernelcast.forecaster.stages import forecast_setting, prepare, with_required_cluster
from kernelcast.gpus import Gpu
from kernelcast.launch import Launch
from kernelcast.timing.setting import Setting
from kernelcast.toolchain import BuildOptions
from kernelcast.toolchain.batch import Unlisted, build_unlisted, with_listings
from kernelcast.toolchain.cache import CacheEntry, digest, stamp
from kernelcast.toolchain.flags import moved_options
from kernelcast.tuning.problem import Config
from kernelcast.tuning.records import Outcome, RankedConfig, RejectedConfig, Stage
from kernelcast.workload.numba_arrays import with_numba_arrays
from kernelcast.workload.record import Workload
from kernelcast.workload.sources import moved

_MOST_REASON_CHARACTERS = 2000


@dataclass(frozen=True)
class Candidate:
    """One configuration of a CUDA kernel."""

    config: Config
    gpu: Gpu
    kernel: str | None
    options: BuildOptions
    launch: Launch


@dataclass(frozen=True)
class WholeCandidate:
    """One of a Triton kernel or a launch file, whose launches are known only once it is built."""

    config: Config
    gpu: Gpu
    workload: Workload


@dataclass(frozen=True)
class BatchForecaster:
    source: Path
    model: str
    inputs: tuple[Path, ...]
    """Every file that a build reads."""
    timeout_s: float | None = None
    root: Path | None = field(default=None, repr=False)

    def files(self) -> Iterable[Path]:
        return self.inputs

    def relocated(self, root: Path) -> "BatchForecaster":
        return replace(self, root=root)

    def __call__(self, candidates: Sequence[Candidate | WholeCandidate]) -> list[Outcome]:
        outcomes: dict[int, Outcome] = {}
        built: dict[int, Unlisted] = {}
        spent_s = [0.0] * len(candidates)

        def attempt(number: int, step: Callable[[], Outcome | None]) -> None:
            start, config = time.monotonic(), candidates[number].config
            try:
                outcome = step()
            except InstallationError:
                raise
            except Exception as error:
                reason = reason_of(error).replace(str(self.root or ""), "")
                outcome = RejectedConfig(config, _stage(error), reason[:_MOST_REASON_CHARACTERS])
            spent_s[number] += time.monotonic() - start
            if self.timeout_s and spent_s[number] > self.timeout_s:
                outcome = overran(config, self.timeout_s)
            if outcome:
                outcomes[number] = outcome

        def compiled(number: int) -> Outcome | None:
            if isinstance(each := candidates[number], WholeCandidate):
                forecaster = Forecaster(moved(each.workload, self._here))
                check_same_work(forecaster, each.gpu)
                forecast = forecaster.forecast(each.gpu, self.model)
                return _ranked(each.config, answer_of(forecast), key_of(each.config))
            built[number] = self._build(each)
            return stored_outcome(self._entry(each, built[number]), each.config)

        for number in range(len(candidates)):
            attempt(number, functools.partial(compiled, number))
        wanted = [number for number in built if number not in outcomes]
        distinct = {built[number].code_key: built[number] for number in wanted}
        listed = dict(zip(distinct, with_listings(list(distinct.values())), strict=True))
        traced: dict[str, Setting] = {}

        def simulated(number: int) -> Outcome:
            each = candidates[number]
            assert isinstance(each, Candidate)
            entry, binary = self._entry(each, built[number]), listed[built[number].code_key]
            if known := stored_outcome(entry, each.config):
                return known
            if (key := key_of(built[number].code_key, each.launch, each.gpu.sms)) not in traced:
                traced.clear()  # a trace is large, and only neighbours differ just in their clocks
                traced[key] = prepare(binary, with_numba_arrays(binary, each.launch), each.gpu)
            forecast = forecast_setting(replace(traced[key], gpu=each.gpu), self.model)
            store_outcome(entry, outcome := _ranked(each.config, forecast, entry.key[:16]))
            return outcome

        for number in wanted:
            attempt(number, functools.partial(simulated, number))
        return [outcomes[number] for number in range(len(candidates))]

    def _build(self, each: Candidate) -> Unlisted:
        options = moved_options(each.options, self._here)
        found = build_unlisted(self._here(self.source), each.gpu.arch, each.kernel, options)
        admit(found.binary, with_required_cluster(found.binary, each.launch), each.gpu)
        return found

    def _here(self, path: Path) -> Path:
        """Every path that is sent is absolute: a worker has a folder of its own."""
        return self.root / path.relative_to("/") if self.root else path

    def _entry(self, each: Candidate, build: Unlisted) -> CacheEntry:
        inputs = key_of(build.code_key, each.launch, each.gpu)
        return CacheEntry.of("forecasts", code_stamp(), self.model, inputs)


def _stage(error: Exception) -> Stage:
    """A full disk or memory counts as a crash, which a later run tries again."""
    causes = (error, error.__cause__)
    if any(isinstance(each, OSError | MemoryError) for each in causes) or any(
        os.strerror(code) in str(error) for code in (errno.ENOSPC, errno.EDQUOT)
    ):
        return "crash"
    return "compile" if isinstance(error, CompileError) else "runtime"


def reason_of(error: Exception) -> str:
    """A fault of kernelcast's own is reported too, rather than end a long run."""
    if isinstance(error, KernelcastError):
        return str(error)
    return f"internal error, {type(error).__name__}: {error}"


def overran(config: Config, limit_s: float) -> RejectedConfig:
    return RejectedConfig(config, "timeout", f"it took over {limit_s:g} s; raise --timeout")


def key_of(*values: object) -> str:
    """A digest of records. Arrays count by their contents, which their `repr` leaves out."""
    arrays: list[str] = []
    pickle.dumps(values, 5, buffer_callback=lambda array: arrays.append(digest(bytes(array))))
    return digest(repr((values, arrays)).encode(errors="replace"))


@functools.cache
def code_stamp() -> str:
    """Changes with any of kernelcast's own code, so that no stored forecast outlives its model."""
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    return digest("".join(map(stamp, files)).encode())


def store_outcome(entry: CacheEntry, outcome: Outcome) -> None:
    entry.write([json.dumps(asdict(replace(outcome, config={}))).encode()])


def stored_outcome(entry: CacheEntry, config: Config) -> Outcome | None:
    if not (parts := entry.read()):
        return None
    facts = json.loads(parts[0]) | {"config": config}
    if "stage" in facts:
        return RejectedConfig(**facts)
    return RankedConfig(**facts | {"assumptions": tuple(facts["assumptions"])})


def _ranked(config: Config, forecast: Forecast, identity: str) -> RankedConfig:
    return RankedConfig(
        config=config,
        time_s=forecast.time_s,
        energy_j=forecast.energy_j,
        power_w=forecast.power_w,
        core_mhz=forecast.core_mhz,
        limiter=forecast.limiter,
        registers=forecast.registers,
        shared_bytes=forecast.shared_bytes,
        warps_per_sm=forecast.occupancy.warps_per_sm,
        assumptions=forecast.assumptions,
        compiler=forecast.compiler,
        identity=identity,
    )
