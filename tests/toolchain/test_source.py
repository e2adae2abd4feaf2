"""CUDA source: encodings, names, types, flags and errors."""

import codecs
import locale
import re
import sys
from pathlib import Path

import pytest

from kernelcast.errors import CompileError, KernelcastError, MissingExtraError
from kernelcast.toolchain import BuildOptions, build, compile_source, list_kernels, locate

ENCODING_AT_START = locale.getencoding()
SCALE = """// größe
#include "twice.h"
extern "C" __global__ void scale(float* x) {
    x[threadIdx.x] = twice(x[0]);
}
"""
TWICE = "// façade\n__device__ float twice(float v) { return 2 * v; }\n"
TEMPLATES = """
namespace blas {
template <int N, class T> __global__ void fill(T* out, T value) { out[N] = value; }
}
"""
PROGRAM = """#include <cstdint>
#include <stdio.h>
#include "twice.h"
template <int N> static __global__ void fill(float* x) { *x = twice(x[N]); }
namespace { __global__ void size(uint8_t* out) { *out = sizeof(Pair<ARGUMENTS>); } }
int main() { size<<<1, 1>>>(nullptr); puts("done"); }
"""


def signatures(folder: Path, source: str, arch: str = "sm_86", **defines: str) -> list[str]:
    (folder / "k.cu").write_text(source)
    return [k.signature for k in list_kernels(folder / "k.cu", arch, BuildOptions(defines))]


def test_encodings_and_awkward_paths(tmp_path: Path) -> None:
    folder = tmp_path / "mes  données, 2"
    folder.mkdir()
    listings = set()
    for mark, encoding, line_end in [
        (b"", "utf-8", "\n"),
        (codecs.BOM_UTF8, "utf-8", "\r\n"),
        (codecs.BOM_UTF16_LE, "utf-16-le", "\r\n"),
        (b"", "utf-16-be", "\r"),
        (b"", "latin-1", "\n"),
    ]:
        for name, text in (("k.cu", SCALE), ("twice.h", TWICE)):
            (folder / name).write_bytes(mark + text.replace("\n", line_end).encode(encoding))
        with pytest.MonkeyPatch.context() as patch:
            if encoding == "utf-16-be":  # the others decode to the cached text, and so are hits
                patch.setenv("KERNELCAST_CACHE", str(tmp_path / "cold"))
            listings.add(build(folder / "k.cu", "sm_86").listing)
    (listing,) = listings
    assert f'"{folder}/twice.h", line 2 inlined at "{folder}/k.cu", line 4' in listing


def test_template_is_instantiated_without_its_namespace() -> None:
    kernel = compile_source(TEMPLATES, "sm_86", " fill< 2*4,double >")
    assert kernel.signature == "blas::fill<8, double>(double* out, double value)"


@pytest.mark.parametrize("arch", ["sm_86", "sm_100"])
def test_types_of_c_kernels(tmp_path: Path, arch: str) -> None:
    source = """
    #if WIDE
    typedef double real;
    #else
    typedef float real;
    #endif
    typedef const float* input;
    struct Box { float side; };
    enum Mode { fast, exact };
    extern "C" __global__ void __launch_bounds__(64) k(
        input __restrict__ in, /* rows, columns */ real out[], real alpha, const INDEX n,
        Box box, Mode mode, long unsigned, size_t pitch, bool flag) { out[n] = alpha * in[0]; }
    """
    assert signatures(tmp_path, source, arch, INDEX="unsigned") == [
        "k(float const* in, real* out, float alpha, unsigned int n, Box box, int mode, "
        "unsigned long, unsigned long pitch, bool flag)"
    ]


def test_types_of_cpp_kernels(tmp_path: Path) -> None:
    source = """
    template <class T> struct Span { T begin; };
    enum class Mode : char { fast };
    __global__ void k(Span<float*> span, Mode mode, float (*rows)[32]) {}
    __global__ void twin(float* single) {}
    __global__ void twin(double* wide) {}
    """
    assert signatures(tmp_path, source) == [
        "k(Span<...> span, char mode, float (*) [32] rows)",
        "twin(double* wide)",
        "twin(float* single)",
    ]


def test_cuda_headers_and_half(tmp_path: Path) -> None:
    source = '#include <cuda_fp16.h>\nextern "C" __global__ void k(half* x, half h) { *x = h; }'
    assert signatures(tmp_path, source) == ["k(__half* x, __half h)"]


def test_flags_reach_the_compiler() -> None:
    source = "__global__ void k(float* x) { *x = sinf(x[SLOT]); }"
    options = BuildOptions(flags=("-O3 --use_fast_math", "-D", "SLOT=3", "-Xcompiler", "-fPIC"))
    kernel = compile_source(source, "sm_86", options=options)
    assert "MUFU.SIN" in kernel.listing
    assert "+0xc]" in kernel.listing
    assert kernel.flags == ("-lineinfo", "--use_fast_math", "-DSLOT=3")


def test_cuda_11_takes_modern_cpp_and_keeps_the_locale() -> None:
    source = "template <auto N> __global__ void k(int* x) { if constexpr (N > 1) *x = N; }"
    try:
        kernel = compile_source(source, "sm_86", "k<2>", BuildOptions(cuda=11))
    except MissingExtraError as error:
        pytest.skip(str(error))
    assert (kernel.name, kernel.flags) == ("k<2>", ("-lineinfo", "--std=c++17"))
    assert locale.getencoding() == ENCODING_AT_START


def test_instructions_of_one_architecture(tmp_path: Path) -> None:
    source = '__global__ void k() { asm volatile("wgmma.fence.sync.aligned;"); }'
    assert signatures(tmp_path, source, "sm_90") == ["k()"]


@pytest.mark.usefixtures("nvcc")
def test_program_goes_to_nvcc(tmp_path: Path) -> None:
    folder = tmp_path / "é $a, b"
    folder.mkdir()
    (folder / "twice.h").write_text(
        TWICE + "template <class A, class B> struct Pair { A a; B b; };"
    )
    (path := folder / "main.cu").write_text(PROGRAM, encoding="utf-16")
    options = BuildOptions({"ARGUMENTS": "int, char"})
    size = build(path, "sm_86", "size", options)
    assert size.signature == "size(unsigned char* out)"
    assert re.search(r"MOV\S* R\d+, (RZ, RZ, )?0x8 ;", size.listing)
    assert re.fullmatch(r"nvcc 13\.\d+\.\d+", size.compiler or "")
    fill = build(path, "sm_86", "fill<1+2>", options)
    assert fill.signature == "fill<3>(float* x)"
    assert f'inlined at "{path}", line 4' in fill.listing


@pytest.mark.usefixtures("nvcc")
def test_error_in_a_program_names_its_line() -> None:
    with pytest.raises(CompileError, match=r'bad\.cu\(2\): error: identifier "y" is undefined'):
        compile_source("#include <stdio.h>\n__global__ void k() { y; }", "sm_86", name="bad.cu")


@pytest.mark.usefixtures("core_install")
@pytest.mark.parametrize(
    ("source", "kernel", "error", "message"),
    [
        ("\n__global__ void k() { N; }", None, CompileError, r"(?s)kernel\.cu\(2\): error.*-D"),
        ('#include "absent.h"', None, CompileError, r"(?s)absent\.h.*-I"),
        ("#include <stdio.h>", None, MissingExtraError, r"(?s)stdio\.h.*cuda-nvcc"),
        ("int main() {}", None, MissingExtraError, "'nvcc' extra"),
        ("__device__ void f() {}", None, KernelcastError, "has no kernel.*__global__"),
        (" \n", None, KernelcastError, "is empty"),
        (TEMPLATES, None, KernelcastError, r"template.*--kernel 'fill<\.\.\.>'"),
        (TEMPLATES, "fill", KernelcastError, r"template.*--kernel 'fill<\.\.\.>'"),
        (TEMPLATES, "fill<1,2,3>", CompileError, "Check the name and the template arguments"),
        (TEMPLATES, "fil<1,int>", CompileError, "one of: fill"),
        (
            "__global__ void k(int* x) { __shared__ int s[99999]; s[*x] = 1; *x = s[x[1]]; }",
            None,
            CompileError,
            "too much shared data",
        ),
    ],
)
def test_bad_source(source: str, kernel: str | None, error: type[Exception], message: str) -> None:
    with pytest.raises(error, match=message):
        compile_source(source, "sm_86", kernel)


@pytest.mark.parametrize(
    ("arch", "cuda", "message"),
    [
        ("sm_70", 13, "too old"),
        ("sm_99", 13, "cannot compile for sm_99"),
        ("sm_120", 11, "use --cuda 13"),
        ("ampere", 13, "like sm_86"),
        ("sm_86", 10, "11, 12 or 13"),
    ],
)
def test_bad_target(arch: str, cuda: int, message: str) -> None:
    with pytest.raises(KernelcastError, match=message):
        compile_source("__global__ void k() {}", arch, options=BuildOptions(cuda=cuda))


def test_bad_files(tmp_path: Path) -> None:
    (tmp_path / "empty.cubin").touch()
    (tmp_path / "picture.png").write_bytes(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR")
    for name, message in [
        ("absent.cu", "does not exist"),
        (".", "is a directory"),
        ("empty.cubin", "is empty"),
        ("picture.png", "neither text nor"),
    ]:
        with pytest.raises(KernelcastError, match=message):
            build(tmp_path / name, "sm_86")


def test_where_nvrtc_is_found(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(sys, "path", [])
    monkeypatch.setattr(locate, "_INSTALL_FOLDER", tmp_path)
    for variable in ("PATH", "CUDA_HOME", "CUDA_PATH"):
        monkeypatch.setenv(variable, str(tmp_path))
    with pytest.raises(MissingExtraError, match="nvidia-cuda-nvrtc-cu12"):
        locate.find_nvrtc(12)
    (tmp_path / "lib64").mkdir()
    (toolkit := tmp_path / "lib64" / "libnvrtc.so.12").touch()
    assert locate.find_nvrtc(12) == toolkit
    (chosen := tmp_path / "libnvrtc.so.11.2").touch()
    monkeypatch.setenv("KERNELCAST_NVRTC", str(chosen))
    assert (locate.find_nvrtc(11), locate.find_nvrtc(12)) == (chosen, toolkit)
    monkeypatch.setenv("KERNELCAST_NVRTC", str(tmp_path))
    with pytest.raises(KernelcastError, match="not an NVRTC library"):
        locate.find_nvrtc(12)
