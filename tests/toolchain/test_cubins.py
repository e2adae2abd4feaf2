"""What is read from cubins of each compiler and architecture."""

import struct
from pathlib import Path

import pytest

from kernelcast.errors import KernelcastError, MissingExtraError
from kernelcast.sass import parse_kernel
from kernelcast.toolchain import (
    BuildOptions,
    KernelBinary,
    StoredAddress,
    build,
    compile_source,
    disassemble,
    list_kernels,
)
from kernelcast.toolchain.cubin import Cubin

SOURCE = r"""
__constant__ float weights[4] = {1, 2, 3, 4};
__constant__ int filled[8];
__device__ int counter;
__device__ float table[3] = {5, 6, 7};
__device__ float* second = table + 1;
__device__ __noinline__ float pick(float* x, int i) {
    float copy[10];
    for (int k = 0; k < 10; k++) copy[k] = x[k];
    return copy[i];
}
extern "C" __global__ void __launch_bounds__(128) full(float* x, int n, double scale, char c) {
    __shared__ float tile[100];
    tile[threadIdx.x] = x[n];
    asm volatile("bar.sync 3;" ::: "memory");
    x[0] = tile[n] + weights[n] + filled[n] + table[n] + pick(x, n) + scale * 1.2345678 + *second;
    atomicAdd(&counter, c);
}
__device__ int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
__global__ void recurse(int* x) { x[0] = fibonacci(x[1]); }
__global__ void nothing() {}
#if __CUDACC_VER_MAJOR__ >= 13 && __CUDA_ARCH__ >= 900
struct Large { char bytes[8192]; };
__global__ void __cluster_dims__(2, 1, 1) large(Large l, int* x) { x[0] = l.bytes[x[1]]; }
#endif
"""


def compiled(arch: str, cuda: int = 13, *flags: str) -> KernelBinary:
    try:
        return compile_source(SOURCE, arch, "full", BuildOptions(flags=flags, cuda=cuda))
    except MissingExtraError as error:
        pytest.skip(str(error))


@pytest.mark.parametrize(
    ("cuda", "arch", "target", "base"),
    [
        (11, "sm_75", "sm_75", 0x160),
        (12, "sm_90", "sm_90a", 0x210),
        (13, "sm_86", "sm_86", 0x160),
        (13, "sm_120", "sm_120a", 0x380),
    ],
)
def test_loader_facts(cuda: int, arch: str, target: str, base: int) -> None:
    kernel = compiled(arch, cuda)
    assert kernel.signature == "full(float* x, int n, double scale, char c)"
    assert [(p.offset, p.size) for p in kernel.parameters] == [(0, 8), (8, 4), (16, 8), (24, 1)]
    assert (kernel.arch, kernel.parameter_base) == (target, base)
    assert (kernel.shared_bytes, kernel.stack_bytes, kernel.recursive) == (400, 40, False)
    assert (kernel.barriers, kernel.max_threads) == (4, 128)
    assert 12 <= kernel.registers <= 32
    assert (kernel.compiler or "").startswith(f"NVRTC {cuda}.")
    assert kernel.constant_banks[3][:16] == struct.pack("<4f", 1, 2, 3, 4)
    assert kernel.host_filled_constants == ((3, 16, 32),)
    variables = {variable.name: variable for variable in kernel.variables}
    assert variables["table"].initial == struct.pack("<3f", 5, 6, 7)
    assert (variables["counter"].size, variables["counter"].initial) == (4, None)
    assert variables["second"].addresses == (StoredAddress(0, "table", 4),)
    assert compiled(arch, cuda) == kernel
    assert Cubin(kernel.cubin, "").describe("_Z7nothingv").parameter_base == base


def test_banks_of_literals_and_addresses() -> None:
    kernel = compiled("sm_86")
    assert struct.pack("<d", 1.2345678) in kernel.constant_banks[2]
    assert {(r.bank, r.symbol) for r in kernel.relocations} == {
        (4, "counter"),
        (4, "table"),
        (4, "second"),
    }
    assert f"SHI_REGISTERS={kernel.registers}" in kernel.listing


def test_large_parameters_and_clusters() -> None:
    kernel = Cubin(compiled("sm_120").cubin, "").describe("_Z5large5LargePi")
    assert [(p.offset, p.size) for p in kernel.parameters] == [(0, 8192), (8192, 8)]
    assert (kernel.required_cluster, kernel.shared_bytes) == ((2, 1, 1), 0)


@pytest.mark.parametrize("cuda", [11, 13])
def test_recursion_is_marked(cuda: int) -> None:
    kernels = (
        compile_source(SOURCE, "sm_86", name, BuildOptions(cuda=cuda))
        for name in ("recurse", "full")
    )
    assert [parse_kernel(each).binary.recursive for each in kernels] == [True, False]


@pytest.mark.usefixtures("newest_nvrtc")
def test_a_cubin_that_declares_its_recursion_gives_a_frame() -> None:
    kernel = compile_source(SOURCE, "sm_86", "recurse")
    assert kernel.recursive and kernel.stack_bytes > 0


def test_listing_holds_only_the_kernel() -> None:
    kernel = compiled("sm_86")
    assert kernel.listing.count(".section\t") == 1
    assert "$full$_Z4pickPfi:" in kernel.listing
    assert "  " not in kernel.listing
    assert disassemble(kernel.cubin).count(".section\t") == 3


def test_debug_build_lists_callees_after_the_kernel() -> None:
    listing = compiled("sm_86", 13, "-G").listing
    assert listing.index("\t.text.full,") < listing.index("\t.text._Z4pickPfi,")
    assert "fibonacci" not in listing


def test_cubin_file_on_a_later_card(tmp_path: Path) -> None:
    path = tmp_path / "no suffix"
    path.write_bytes(compiled("sm_86").cubin)
    kernel = build(path, "sm_89", "full")
    assert kernel.listing == compiled("sm_86").listing
    assert kernel.signature == "full(<8 bytes>, <4 bytes>, <8 bytes>, <1 bytes>)"
    assert [k.name for k in list_kernels(path, "sm_86")] == ["full", "nothing", "recurse"]


@pytest.mark.parametrize(
    ("built", "card"), [("sm_86", "sm_80"), ("sm_86", "sm_90"), ("sm_120", "sm_121")]
)
def test_cubin_for_another_architecture(tmp_path: Path, built: str, card: str) -> None:
    path = tmp_path / "k.cubin"
    path.write_bytes(compiled(built).cubin)
    with pytest.raises(KernelcastError, match=f"built for {built}.*-arch={card}"):
        build(path, card, "full")


@pytest.mark.parametrize("length", [2, 30, 64, 3000, -400, -1])
def test_truncated_cubin(tmp_path: Path, length: int) -> None:
    path = tmp_path / "k.cubin"
    path.write_bytes(compiled("sm_86").cubin[:length])
    with pytest.raises(KernelcastError, match="truncated"):
        build(path, "sm_86", "full")
