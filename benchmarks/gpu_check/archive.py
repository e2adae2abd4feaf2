"""The archive: a zip of text files, which is also the state from which a run resumes."""

import hashlib
import io
import re
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, TypeVar

from gpu_check.arguments import Mapped, Pointing, elaborated
from gpu_check.catalogue import ROOT, Case, Split
from gpu_check.records import from_json, to_json
from kernelcast.errors import KernelcastError
from kernelcast.launch import Buffer, CacheState, Dim3, Launch
from kernelcast.measure import DeviceInfo, Measurement
from kernelcast.pipeline import argument_notation
from kernelcast.storage import write_whole
from kernelcast.toolchain import KernelBinary

FORMAT_VERSION = 1
_MANIFEST, _LAUNCHES, _CASE_STUDY = "manifest.json", "launches.jsonl", "case-study.jsonl"
_T = TypeVar("_T")

Status = Literal["done", "failed", "unfinished"]


@dataclass(frozen=True)
class PartRun:
    """The latest run of a part. Parts may run on different cards of one model."""

    status: Status
    ended: str
    """ISO 8601, in UTC."""
    seconds: float
    device_uuid: str | None
    driver: str


@dataclass(frozen=True)
class Manifest:
    format_version: int
    kernelcast: str
    device: DeviceInfo
    parts: Mapping[str, PartRun] = field(default_factory=dict)


@dataclass(frozen=True)
class _Version:
    format_version: int


@dataclass(frozen=True)
class StoredLaunch:
    """A launch with no expression left. A buffer is written as `f32[64,64]`."""

    grid: Dim3
    block: Dim3
    arguments: tuple[int | float | str, ...]
    shared_bytes: int
    cache: CacheState
    tensor_maps: tuple[Mapped, ...] = ()
    indices: tuple[Pointing, ...] = ()

    @classmethod
    def of(cls, case: Case, sms: int, arch: str | None = None) -> "StoredLaunch":
        launch = case.request.launch(sms, arch)
        arguments: list[int | float | str] = []
        for each in launch.arguments:
            if isinstance(each, Buffer):
                arguments.append(f"{each.dtype}[{','.join(map(str, each.shape))}]")
            elif isinstance(each, int | float):
                arguments.append(each)
            else:
                raise KernelcastError(f"an archive cannot hold a {type(each).__name__} argument")
        rest = (tuple(arguments), launch.shared_bytes, launch.cache, case.tensor_maps, case.indices)
        return cls(launch.grid, launch.block, *rest)

    def launch(self) -> Launch:
        arguments = argument_notation.arguments(self.arguments, {})
        plain = Launch(self.grid, self.block, arguments, self.shared_bytes, self.cache)
        return elaborated(plain, self.tensor_maps, self.indices)


@dataclass(frozen=True)
class Row:
    """The outcome of one case of the catalogue: a measurement, or why there is none."""

    case: str
    split: Split
    kernel: str | None = None
    """Names its files under kernels/."""
    launch: StoredLaunch | None = None
    measurement: Measurement | None = None
    error: str | None = None


@dataclass(frozen=True)
class StepTime:
    step: str
    time_s: float
    agrees: bool | None = None
    """With the library's result; None without a library."""
    difference: float | None = None
    """The largest, as a share of the largest value. None also where the result is not finite."""


@dataclass(frozen=True)
class Comparison:
    """The steps of the case study and the vendor's library, on one shape."""

    shape: str
    steps: tuple[StepTime, ...] = ()
    library: str | None = None
    library_s: float | None = None
    skipped: str | None = None
    """Why the library was not run."""
    busy: bool | None = None
    error: str | None = None


class Archive:
    def __init__(self, path: Path, manifest: Manifest) -> None:
        self.path, self.manifest = path, manifest
        self.rows: dict[str, Row] = {}
        self.comparisons: dict[str, Comparison] = {}
        self.files: dict[str, str] = {}

    @classmethod
    def read(cls, path: Path) -> "Archive":
        try:
            with zipfile.ZipFile(path) as packed:
                files = {name: packed.read(name).decode() for name in packed.namelist()}
        except (OSError, ValueError, zipfile.BadZipFile, zlib.error) as error:
            raise KernelcastError(f"cannot read {path} as a gpu-check archive: {error}") from error
        manifest = files.pop(_MANIFEST, "")
        version = _parsed(path, _Version, manifest).format_version
        if version != FORMAT_VERSION:
            raise KernelcastError(
                f"{path} has format version {version}, and this checkout reads {FORMAT_VERSION}"
            )
        archive = cls(path, _parsed(path, Manifest, manifest))
        rows = (_parsed(path, Row, line) for line in files.pop(_LAUNCHES, "").splitlines())
        archive.rows, archive.files = {row.case: row for row in rows}, files
        for line in files.pop(_CASE_STUDY, "").splitlines():
            comparison = _parsed(path, Comparison, line)
            archive.comparisons[comparison.shape] = comparison
        return archive

    def save(self) -> None:
        files = self.files | {
            _MANIFEST: to_json(self.manifest) + "\n",
            _LAUNCHES: "".join(to_json(row) + "\n" for row in self.rows.values()),
            _CASE_STUDY: "".join(to_json(each) + "\n" for each in self.comparisons.values()),
        }
        content = io.BytesIO()
        with zipfile.ZipFile(content, "w") as packed:
            for name, text in sorted(files.items()):
                packed.writestr(zipfile.ZipInfo(name), text, zipfile.ZIP_DEFLATED)
        write_whole(self.path, content.getvalue())

    def add_kernel(self, binary: KernelBinary) -> str:
        """Keep the listing and the loader's facts, without the cubin. Returns their key."""
        listing = re.sub(r'(?<=")/[^"\n]*(?=", line)', _portable, binary.listing)
        facts = to_json(replace(binary, cubin=b"", listing=""))
        digest = hashlib.sha256((facts + listing).encode()).hexdigest()[:8]
        key = f"{re.sub(r'[^A-Za-z0-9_]+', '_', binary.name)}-{digest}"
        self.files |= {f"kernels/{key}.sass": listing, f"kernels/{key}.json": facts + "\n"}
        return key

    def kernel(self, key: str) -> KernelBinary:
        facts = _parsed(self.path, KernelBinary, self.files.get(f"kernels/{key}.json", ""))
        return replace(facts, listing=self.files.get(f"kernels/{key}.sass", ""))


def _portable(found: re.Match[str]) -> str:
    """A source's path, without the folders of the machine that compiled it."""
    path = Path(found[0])
    if path.is_relative_to(ROOT / "examples"):
        return path.relative_to(ROOT).as_posix()
    return f"/cuda/include/{path.name}"


def _parsed(path: Path, kind: type[_T], text: str) -> _T:
    try:
        return from_json(kind, text)
    except (ValueError, TypeError) as error:
        raise KernelcastError(f"{path} is damaged or is no gpu-check archive: {error}") from error
