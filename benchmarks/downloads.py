"""Other people's code that the benchmarks need. pip brings it into the cache folder, not git."""

import contextlib
import hashlib
import shutil
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

from kernelcast.errors import KernelcastError
from kernelcast.support.files import cache_dir, write_whole

SDIST = "autotuning-methodology==1.1.0"
SDIST_SHA256 = "e3fffd803d6f323942fed6cb3b5744fea51b5e6f1490ec82031cfee7dee08e52"
SDIST_FOLDER = "autotuning_methodology-1.1.0/tests/autotuning_methodology/integration/mockfiles"
LIBRARIES = ("nvidia-nvjpeg==13.3.2.43", "nvidia-curand==10.4.5.76", "nvidia-cublas==13.11.0.59")
CUXRAY = "cuxray==0.6.0"
INDUCTOR = "torch==2.4.0"
INDUCTOR_SHA256 = "f169b4ea6dc93b3a33319611fcc47dc1406e4dd539844dcbd2dec4c1b96e166d"


def convolution_problem() -> Path:
    """The T1 file of the kernel that the convolution tables measured, with its source beside it."""
    folder = _folder(SDIST)
    files = [folder / "convolution.cu", folder / "mocktest_kernel_convolution.json"]
    if all(file.is_file() for file in files):
        return files[-1]
    with tempfile.TemporaryDirectory() as scratch:
        source_only = ("--no-deps", "--no-binary", SDIST.partition("=")[0])
        _pip(Path(sys.executable), "download", *source_only, "--dest", scratch, SDIST)
        with tarfile.open(_published(scratch, SDIST_SHA256)) as archive:
            for file in files:
                member = archive.extractfile(f"{SDIST_FOLDER}/{file.name}")
                assert member is not None
                write_whole(file, member.read())
    return files[-1]


def cuxray_program() -> Path:
    """cuxray, in a virtual environment of its own."""
    folder = _folder(CUXRAY)
    if not (program := folder / "bin" / "cuxray").is_file():
        shutil.rmtree(folder, ignore_errors=True)
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        _pip(folder / "bin" / "python", "install", CUXRAY)
    return program


def nvidia_libraries() -> Path:
    """A folder with the nvjpeg, curand and cuBLAS wheels unpacked in it."""
    root = _folder("nvidia-libraries")
    for requirement in LIBRARIES:
        package(requirement, root)
    return root


def package(requirement: str, root: Path | None = None) -> Path:
    """A folder for `PYTHONPATH` with this package alone."""
    folder = root / _folder(requirement).name if root else _folder(requirement)
    if not folder.is_dir():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            whole = Path(scratch, "package")
            _pip(Path(sys.executable), "install", "--no-deps", "--target", str(whole), requirement)
            with contextlib.suppress(OSError):  # another process was quicker
                whole.rename(folder)
    return folder


def inductor_source() -> Path:
    """The module with Inductor's GEMM template. The wheel for macOS is a tenth of Linux's size."""
    if not (file := _folder(INDUCTOR) / "mm.py").is_file():
        with tempfile.TemporaryDirectory() as scratch:
            mac = ("--only-binary=:all:", "--platform=macosx_11_0_arm64", "--python-version=3.11")
            _pip(Path(sys.executable), "download", "--no-deps", *mac, "--dest", scratch, INDUCTOR)
            wheel = _published(scratch, INDUCTOR_SHA256)
            write_whole(file, zipfile.Path(wheel, "torch/_inductor/kernel/mm.py").read_bytes())
    return file


def _published(folder: str, sha256: str) -> Path:
    (file,) = Path(folder).iterdir()
    if hashlib.sha256(file.read_bytes()).hexdigest() != sha256:
        raise KernelcastError(f"{file.name} is not the published file; check pip's index")
    return file


def _folder(requirement: str) -> Path:
    return cache_dir().absolute() / "benchmarks" / requirement.replace("==", "-")


def _pip(python: Path, *arguments: str) -> None:
    print(f"Fetching {arguments[-1]}", file=sys.stderr)
    if subprocess.run([python, "-m", "pip", "--quiet", *arguments], stdout=sys.stderr).returncode:
        raise KernelcastError(f"pip cannot fetch {arguments[-1]}; its own message is above")
