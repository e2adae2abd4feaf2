"""Builds the programs that the tests capture."""

import subprocess
import sys
from pathlib import Path

import pytest

from kernelcast.capture import capture
from kernelcast.capture.programs.linkage import driver_calls, runtime_calls
from kernelcast.launch_files import read_launch_file
from kernelcast.toolchain.host_library import build_host_library
from kernelcast.toolchain.locate import find_compiler

HERE = Path(__file__).parent
HOPPER = ("-gencode", "arch=compute_90a,code=sm_90a")
RUNTIME = next(
    folder
    for entry in sys.path
    if (folder := Path(entry, "nvidia/cu13/lib")).joinpath("libcudart.so.13").is_file()
)
SHARED = (f"-L{RUNTIME}", "-l:libcudart.so.13")


class Builder:
    def __init__(self, folder):
        self.folder = folder
        self.nvcc = find_compiler("nvcc", 13) or pytest.skip("needs the 'nvcc' extra")

    def compile(self, source, *flags):
        built = self.folder / f"{source.stem}.o"
        subprocess.run([self.nvcc, "-c", *HOPPER, *flags, source, "-o", built], check=True)
        return built

    def link(self, name, *inputs):
        subprocess.run(["g++", *inputs, "-o", self.folder / name], check=True)
        return self.folder / name

    def library(self, soname, calls):
        """One to link against, with NVIDIA's symbol versions. Its calls all fail."""
        source = "".join(f"int {call}(void) {{ return 100; }}\n" for call in sorted(calls))
        files = {"calls.c": source.encode(), "map": f"{soname} {{ global: *; }};".encode()}
        content = build_host_library(soname, files, ("-O0", "-Wl,--version-script=map"))
        (self.folder / soname).write_bytes(content)
        return self.folder / soname


@pytest.fixture(scope="session")
def builder(tmp_path_factory):
    return Builder(tmp_path_factory.mktemp("programs"))


@pytest.fixture(scope="session")
def classifier_object(builder):
    source = HERE.parents[1] / "examples/pipeline/classifier.cu"
    return builder.compile(source, "-lineinfo")


@pytest.fixture(scope="session")
def classifier(builder, classifier_object):
    return builder.link("classifier", classifier_object, *SHARED)


@pytest.fixture(scope="session")
def classifier_12(builder, classifier_object):
    """Bound at load, and with a search path that leads to another runtime."""
    runtime = builder.library("libcudart.so.12", runtime_calls())
    options = f"-Wl,-z,now,--disable-new-dtags,-rpath,{builder.folder}"
    return builder.link("classifier_12", classifier_object, runtime, options)


@pytest.fixture(scope="session")
def classifier_static(builder, classifier_object):
    runtime = RUNTIME / "libcudart_static.a"
    return builder.link("classifier_static", classifier_object, runtime, "-ldl", "-lrt", "-pthread")


@pytest.fixture(scope="session")
def scenes(builder):
    driver = builder.library("libcuda.so.1", driver_calls())
    cublas = builder.library(
        "libcublas.so.13", ["cublasCreate_v2", "cublasStrsv_v2", "cublasSgetrfBatched"]
    )
    calls = ["CreateDnVec", "CreateConstDnVec", "SpMV", "SpMV_bufferSize"]
    cusparse = builder.library("libcusparse.so.12", [f"cusparse{each}" for each in calls])
    nccl = builder.library("libnccl.so.2", ["ncclCommInitAll"])
    built = builder.compile(HERE / "scenes.cu", "--default-stream", "per-thread")
    return builder.link("scenes", built, driver, cublas, cusparse, nccl, *SHARED)


@pytest.fixture(scope="session")
def programs(builder):
    built = builder.compile(HERE / "programs.cu", "--default-stream", "per-thread")
    return builder.link("programs", built, *SHARED, "-ldl")


@pytest.fixture(scope="session")
def driver_program(builder):
    built = builder.compile(HERE / "driver.cu")
    return builder.link("driver", built, builder.library("libcuda.so.1", driver_calls()), *SHARED)


@pytest.fixture(scope="session")
def runtime_folder():
    return RUNTIME


@pytest.fixture
def output(tmp_path):
    return tmp_path / "launches.toml"


@pytest.fixture
def scene(scenes, output):
    """Captures one scene, and gives the launch file."""

    def run(name, **options):
        capture([scenes, name], "h100-sxm", output, **options)
        return read_launch_file(output)

    return run
