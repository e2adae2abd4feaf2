"""PTX, and device code inside objects and archives."""

import subprocess
from pathlib import Path

import pytest

from kernelcast.errors import CompileError, KernelcastError
from kernelcast.toolchain import build, compile_source, list_kernels
from kernelcast.toolchain.locate import find_compiler

PTX = """// divisé
.version 7.0
.target sm_80
.address_size 64
.visible .entry divide(.param .u64 out, .param .f32 by, .param .u64 count, .param .b32 bits)
.reqntid 64, 2, 1
{
    .reg .b64 %rd<3>;
    .reg .f32 %f<3>;
    ld.param.u64 %rd1, [out];
    ld.param.f32 %f1, [by];
    cvta.to.global.u64 %rd2, %rd1;
    ld.global.f32 %f2, [%rd2];
    div.rn.f32 %f2, %f2, %f1;
    st.global.f32 [%rd2], %f2;
    ret;
}
"""


def test_ptx_is_recognised_by_content(tmp_path: Path) -> None:
    (path := tmp_path / "dump.txt").write_text(PTX + "\0", encoding="utf-8-sig", newline="\r\n")
    kernel = build(path, "sm_86")
    assert kernel.signature == "divide(void* out, float by, long count, <4 bytes> bits)"
    assert (kernel.arch, kernel.required_block) == ("sm_86", (64, 2, 1))
    assert "MUFU.RCP" in kernel.listing


@pytest.mark.usefixtures("nvcc", "newest_nvrtc")
def test_nvrtc_gives_the_code_of_ptxas(request: pytest.FixtureRequest) -> None:
    expected = compile_source(PTX, "sm_86")
    request.getfixturevalue("core_install")
    kernel = compile_source(PTX, "sm_86")
    assert ((expected.compiler or "")[:5], (kernel.compiler or "")[:5]) == ("ptxas", "NVRTC")
    assert (kernel.listing, kernel.signature) == (expected.listing, expected.signature)


@pytest.mark.parametrize("tools", ["nvcc", "core_install"])
def test_error_in_ptx_names_its_line(tools: str, request: pytest.FixtureRequest) -> None:
    request.getfixturevalue(tools)
    with pytest.raises(CompileError, match=r"k\.ptx, line 16; error.*'retire'"):
        compile_source(PTX.replace("ret;", "retire;"), "sm_86", name="k.ptx")
    with pytest.raises(CompileError, match="syntax error"):
        compile_source(PTX[:-20], "sm_86")


def test_ptx_for_a_later_card() -> None:
    with pytest.raises(KernelcastError, match=r"PTX for sm_80.*compute_75"):
        compile_source(PTX, "sm_75")


@pytest.fixture(scope="module")
def archive(tmp_path_factory: pytest.TempPathFactory) -> Path:
    nvcc = find_compiler("nvcc", 13) or pytest.skip("needs the 'nvcc' extra")
    folder = tmp_path_factory.mktemp("archive")
    (folder / "k.cu").write_text(
        "__global__ void one(float* x) { *x = 1; }\n__global__ void two(int* x) { *x = 2; }"
    )
    code = "-gencode=arch=compute_80,code=[sm_80,sm_86,compute_80]"
    subprocess.run([nvcc, "-lib", code, "k.cu", "-o", "k.a"], cwd=folder, check=True)
    return (folder / "k.a").rename(folder / "my kernels.v2.a")


@pytest.mark.parametrize(
    ("card", "chosen"), [("sm_80", "sm_80"), ("sm_89", "sm_86"), ("sm_90", "sm_90a")]
)
def test_best_embedded_code(archive: Path, card: str, chosen: str) -> None:
    kernel = build(archive, card, "two")
    assert (kernel.arch, kernel.signature) == (chosen, "two(int*)")
    assert [(k.name, k.arch) for k in list_kernels(archive, card)] == [
        ("one", chosen),
        ("two", chosen),
    ]


def test_binaries_without_the_kernel(archive: Path, tmp_path: Path) -> None:
    with pytest.raises(KernelcastError, match=r"holds code for sm_80, sm_86.*-arch=sm_75"):
        build(archive, "sm_75", "two")
    with pytest.raises(KernelcastError, match="Did you mean 'two'"):
        build(archive, "sm_86", "twoo")
    (cut := tmp_path / "cut.a").write_bytes(archive.read_bytes()[:900])
    with pytest.raises(KernelcastError, match="no CUDA device code, or is truncated"):
        build(cut, "sm_86")
