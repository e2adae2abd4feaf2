"""Reads the launches in catalogues/: kernels at several sizes and block shapes.

A file names the `folder` of its sources, and has a `[[kernel]]` for each kernel:

    file, name       the source and the kernel
    split            "fit", or "held-out": then no parameter may be fitted or debugged on it. Keep
                     a third of each file so, and never move a kernel once it has been measured
    grid, block, shared, args, flags
                     as on the command line. `$NAME` in an argument stands for a define's text.
                     A Triton kernel has no block, and is left out where Triton is not installed
    set, define      each combination of these values is a launch. "X,Y" varies two names together.
                     For each combination of defines, power is measured at the last one of `set`
    cache, archs     the states of L2, and the only architectures that run it
    restore          true if it cannot run twice on the same buffers. They are then filled again
                     before each launch, and power is not measured
    tensor_maps, indices
                     see arguments.py
"""

import itertools
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from string import Template
from typing import Any, Literal, TypeAlias, get_args

from gpu_check.arguments import Mapped, Pointing
from kernelcast.errors import KernelcastError
from kernelcast.launch import Launch
from kernelcast.measure import DeviceInfo
from kernelcast.toolchain import KernelBinary
from kernelcast.workload.inputs import read_workload
from kernelcast.workload.launches import Launches
from kernelcast.workload.record import Workload, WrittenLaunch

ROOT = Path(__file__).resolve().parents[2]
CATALOGUES = Path(__file__).with_name("catalogues")

Split: TypeAlias = Literal["fit", "held-out"]
SPLITS: tuple[Split, ...] = get_args(Split)
GROUPS = ("examples", "unseen", "mechanisms")
"""The files of the catalogue."""
_REQUIRED = {"file", "name", "split", "grid", "args"}
_OPTIONAL = {
    *("block", "shared", "flags", "cache", "archs", "restore"),
    *("tensor_maps", "indices", "set", "define"),
}


@dataclass(frozen=True)
class Case:
    """One launch of a kernel."""

    name: str
    """Unique, such as `copy N=65536 B=64 warm`."""
    group: str
    split: Split
    workload: Workload
    archs: tuple[str, ...] = ()
    tensor_maps: tuple[Mapped, ...] = ()
    indices: tuple[Pointing, ...] = ()
    restore: bool = False
    metered: bool = False

    @property
    def entry(self) -> WrittenLaunch:
        return self.workload.kernels[0]

    def launch(self, sms: int) -> Launch:
        """Of a CUDA kernel."""
        return Launches(self.workload, sms).launch(0)

    def binary(self, info: DeviceInfo) -> KernelBinary:
        launches = Launches(self.workload.for_driver(info.cuda), info.sms)
        if self.entry.language == "triton":
            return launches.only_variant(0, info.arch or "").binary
        return launches.binary(0, info.arch or "")

    def runs_on(self, arch: str | None) -> bool:
        return not self.archs or arch in self.archs


def read_catalogue(group: str = "examples", folder: Path = CATALOGUES) -> list[Case]:
    path = folder / f"{group}.toml"
    content = tomllib.loads(path.read_text())
    for entry in content["kernel"]:
        if wrong := (_REQUIRED - set(entry)) | (set(entry) - _REQUIRED - _OPTIONAL):
            raise KernelcastError(f"{path}: {entry.get('name')} lacks or misspells {sorted(wrong)}")
        if entry["split"] not in SPLITS:
            raise KernelcastError(f"{path}: the split of {entry['name']} must be fit or held-out")
    sources = ROOT / content["folder"]
    return [case for entry in content["kernel"] for case in _cases(entry, group, sources)]


def _cases(entry: Mapping[str, Any], group: str, sources: Path) -> Iterator[Case]:
    maps = tuple(
        Mapped(each["argument"], tuple(each["box"]), each["swizzle_bytes"])
        for each in entry.get("tensor_maps", ())
    )
    indices = tuple(Pointing(**each) for each in entry.get("indices", ()))
    sizes, caches = list(_combinations(entry.get("set", {}))), entry.get("cache", ["warm"])
    archs, restore = tuple(entry.get("archs", ())), entry.get("restore", False)
    for defines, variables, cache in itertools.product(
        _combinations(entry.get("define", {})), sizes, caches
    ):
        texts = {name: str(value) for name, value in defines.items()}
        workload = read_workload(
            file=sources / entry["file"],
            grid=entry["grid"],
            block=entry.get("block"),
            args=tuple(Template(each).substitute(texts) for each in entry["args"]),
            kernel=entry["name"],
            shared_bytes=entry.get("shared", 0),
            variables=variables,
            cache=cache,
            defines=texts,
            flags=entry.get("flags", ()),
        )
        settings = [f"{name}={value}" for name, value in (defines | variables).items()]
        name = " ".join((entry["name"], *settings, cache))
        metered = (variables, cache, restore) == (sizes[-1], caches[0], False)
        yield Case(name, group, entry["split"], workload, archs, maps, indices, restore, metered)


def _combinations(axes: Mapping[str, list[Any]]) -> Iterator[dict[str, Any]]:
    for chosen in itertools.product(*axes.values()):
        settings: dict[str, Any] = {}
        for key, value in zip(axes, chosen, strict=True):
            settings.update(zip(key.split(","), value if "," in key else [value], strict=True))
        yield settings
