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
from gpu_check.profiler import Seen
from gpu_check.records import from_json, to_json
from kernelcast.errors import KernelcastError
from kernelcast.launch import Argument, Buffer, CacheState, Dim3, Launch
from kernelcast.measure import DeviceInfo, Measurement
from kernelcast.measure.sensor import disturbances
from kernelcast.support.files import write_whole
from kernelcast.toolchain import KernelBinary
from kernelcast.workload import argument_notation
from kernelcast.workload.launches import Launches

FORMAT_VERSION = 1
SUITES = ("suite", "suite-again")
_MANIFEST = "manifest.json"
_T = TypeVar("_T")

Status = Literal["done", "failed", "unfinished", "skipped"]


@dataclass(frozen=True)
class PartRun:
    """The latest run of a part. Parts may run on different cards of one model."""

    status: Status
    ended: str
    """ISO 8601, in UTC."""
    seconds: float
    """Of all its runs."""
    device_uuid: str | None
    driver: str
    error: str | None = None
    """What ended or prevented the part as a whole."""
    software: Mapping[str, str] = field(default_factory=dict)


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
    """A launch whose arguments are numbers, or are written as on the command line."""

    grid: Dim3
    block: Dim3
    arguments: tuple[int | float | str, ...]
    shared_bytes: int
    cache: CacheState
    tensor_maps: tuple[Mapped, ...] = ()
    indices: tuple[Pointing, ...] = ()
    variables: Mapping[str, int] = field(default_factory=dict)
    """Those that the arguments may name."""

    @classmethod
    def of(cls, case: Case, sms: int, arch: str | None = None) -> "StoredLaunch":
        entry, workload = case.entry, case.workload
        if entry.language == "triton":  # its compiler settles the arguments
            launch, variables = Launches(workload, sms).only_variant(0, arch or "").launch, {}
            arguments = tuple(map(_written, launch.arguments))
        else:
            launch = Launches(workload.with_entries({0: replace(entry, args=())}), sms).launch(0)
            arguments = tuple(map(str, entry.args))
            numbers = {k: int(v) for k, v in entry.options.defines.items() if v.isdigit()}
            variables = {"sms": sms, **numbers, **workload.variables}
        rest = (launch.shared_bytes, launch.cache, case.tensor_maps, case.indices, variables)
        return cls(launch.grid, launch.block, arguments, *rest)

    def launch(self) -> Launch:
        arguments = argument_notation.arguments(self.arguments, self.variables)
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
    group: str = "examples"

    @property
    def spoilt(self) -> bool:
        return self.measurement is None or self.measurement.disturbed


@dataclass(frozen=True)
class Duration:
    """The median that a profiler gave a case's launches."""

    case: str
    time_s: float | None = None
    core_mhz: float | None = None
    error: str | None = None

    @property
    def spoilt(self) -> bool:
        return bool(self.error)


@dataclass(frozen=True)
class LibraryKernel:
    kernel: Seen
    launches: float


@dataclass(frozen=True)
class CallRow:
    """An operator or a model's step, called again and again on the same tensors."""

    case: str
    group: str
    subject: str
    split: Split
    settings: Mapping[str, bool | int | str]
    time_s: float | None = None
    """For each call, with any time for which the card waited for the host."""
    peak_memory_bytes: int | None = None
    """Of PyTorch's tensors and workspaces."""
    core_mhz: float | None = None
    throttle_reasons: tuple[str, ...] = ()
    busy: bool | None = None
    power_w: float | None = None
    loop_time_s: float | None = None
    loop_core_mhz: float | None = None
    loop_throttle_reasons: tuple[str, ...] = ()
    error: str | None = None

    @property
    def spoilt(self) -> bool:
        return bool(self.error or self.busy or disturbances(self.throttle_reasons))


@dataclass(frozen=True)
class CallProfile:
    """What one call of a `CallRow` runs on the card."""

    case: str
    kernel_s: float | None = None
    """The sum of the durations of its kernels, copies and fills."""
    launches: int | None = None
    kernels: tuple[LibraryKernel, ...] = ()
    core_mhz: float | None = None
    throttle_reasons: tuple[str, ...] = ()
    error: str | None = None

    @property
    def spoilt(self) -> bool:
        return bool(self.error or disturbances(self.throttle_reasons))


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

    @property
    def spoilt(self) -> bool:
        return bool(self.error or self.skipped or self.busy)


_TABLES: dict[str, tuple[str, type, str]] = {
    "launches.jsonl": ("rows", Row, "case"),
    "durations.jsonl": ("durations", Duration, "case"),
    "calls.jsonl": ("calls", CallRow, "case"),
    "profiles.jsonl": ("profiles", CallProfile, "case"),
    "case-study.jsonl": ("comparisons", Comparison, "shape"),
}
"""For each file, the archive's attribute, the kind of its lines, and the field that names them."""


class Archive:
    def __init__(self, path: Path, manifest: Manifest) -> None:
        self.path, self.manifest = path, manifest
        self.rows: dict[str, Row] = {}
        self.durations: dict[str, Duration] = {}
        self.calls: dict[str, CallRow] = {}
        self.profiles: dict[str, CallProfile] = {}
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
        for file, (attribute, kind, key) in _TABLES.items():
            rows = (_parsed(path, kind, line) for line in files.pop(file, "").splitlines())
            setattr(archive, attribute, {getattr(row, key): row for row in rows})
        archive.files = files
        return archive

    def save(self) -> None:
        files = self.files | {_MANIFEST: to_json(self.manifest) + "\n"}
        for file, (attribute, _, _) in _TABLES.items():
            files[file] = "".join(to_json(row) + "\n" for row in getattr(self, attribute).values())
        content = io.BytesIO()
        with zipfile.ZipFile(content, "w") as packed:
            for name, text in sorted(files.items()):
                portable = text if name.startswith("kernels/") else _without_folders(text)
                packed.writestr(zipfile.ZipInfo(name), portable, zipfile.ZIP_DEFLATED)
        write_whole(self.path, content.getvalue())

    def add_kernel(self, binary: KernelBinary) -> str:
        """Keep the listing and the loader's facts, without the cubin. Returns their key."""
        listing = re.sub(r'(?<=")/[^"\n]*(?=", line)', _portable, binary.listing)
        facts = to_json(replace(binary, cubin=b"", listing=""))
        root = bytes(ROOT)  # an assertion's message holds the path of its file
        facts = facts.replace(root.hex(), (b"." * len(root)).hex())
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
    if any(path.is_relative_to(ROOT / each) for each in ("examples", "tests", "benchmarks")):
        return path.relative_to(ROOT).as_posix()
    return f"/cuda/include/{path.name}"


def _without_folders(text: str) -> str:
    """Messages and logs, without the folders of the machine that wrote them."""
    return re.sub(r"(?<![\w.])/[\w./-]*/site-packages/", "", text.replace(f"{ROOT}/", ""))


def _written(argument: Argument) -> int | float | str:
    if isinstance(argument, Buffer):
        return f"{argument.dtype}[{','.join(map(str, argument.shape))}]"
    if isinstance(argument, int | float):
        return argument
    raise KernelcastError(f"an archive cannot hold a {type(argument).__name__} argument")


def _parsed(path: Path, kind: type[_T], text: str) -> _T:
    try:
        return from_json(kind, text)
    except (ValueError, TypeError) as error:
        raise KernelcastError(f"{path} is damaged or is no gpu-check archive: {error}") from error
