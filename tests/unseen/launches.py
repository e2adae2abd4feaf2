"""A launch of each kernel here, with the least work that its source asks for."""

from dataclasses import dataclass
from pathlib import Path

from kernels import kernel_in

from kernelcast.forecaster.stages import prepare
from kernelcast.gpus import load_gpu
from kernelcast.workload.inputs import read_workload
from kernelcast.workload.launches import Launches

CARDS = ["t4", "a100-sxm4-40gb", "rtx-4090", "h100-sxm", "rtx-5090"]
FLAGS = {"debug.cu": ("-G",), "fast_math.cu": ("--use_fast_math",)}
SOURCES = {path: path.read_text() for path in Path(__file__).parent.glob("*.cu")}
N, FEW = 1 << 22, 1 << 16


@dataclass(frozen=True)
class Case:
    grid: object
    block: object
    arguments: str
    read_bytes: int
    written_bytes: int
    operations: int = 0
    """A multiply-add is one."""
    unit: str = "fp32"
    shared_bytes: int = 0

    def dram_floor_s(self, gpu):
        """Every input comes from DRAM, but what L2 can hold of the output need not reach it."""
        moved = self.read_bytes + max(self.written_bytes - gpu.l2_bytes, 0)
        return gpu.launch_s + moved / gpu.dram_peak_bytes_per_s

    def floor_s(self, gpu):
        rate = getattr(gpu.rates, self.unit) * gpu.sms * gpu.core_mhz * 1e6
        return max(self.dram_floor_s(gpu), gpu.launch_s + self.operations / rate)


CASES = {
    "scan_blelloch": Case("N/512", 256, "f32[N] f32[N] f32[N/512]", 4 * N, 4 * N, 2 * N),
    "bitonic_sort": Case("N/256", 256, "i32[N]", 4 * N, 4 * N, 36 * 4 * N, "shared_bytes", 1024),
    "radix_scatter": Case("N/256", 256, "u32[N] u32[N] u32[256] 8", 4 * N, 4 * N),
    "top_k": Case("FEW/128", 128, "f32[16,FEW] f32[FEW,8] FEW 16", 64 * FEW, 32 * FEW),
    "fft_radix2": Case("N/512", 256, "f32[N,2] 9", 8 * N, 8 * N, 9 * 3 * N, shared_bytes=4096),
    "n_body": Case("FEW/128", 128, "f32[FEW,4] f32[FEW,3] FEW", 16 * FEW, 12 * FEW, 12 * FEW**2),
    "binary_search": Case(
        "N/256", 256, "i32[FEW] FEW i32[N] i32[N]", 4 * N, 4 * N, 16 * 3 * N, "int32"
    ),
    "bfs_step": Case(
        "FEW/256", 256, "i32[FEW+1] i32[8*FEW] i32[FEW] 3 i32[FEW] i32[1]", 4 * FEW, 0
    ),
    "hash_insert": Case("N/256", 256, "u32[N] u32[2*N] 2*N", 4 * N, 0),
    "find_roots": Case("N/256", 256, "i32[N] i32[N]", 4 * N, 4 * N),
    # The main cardioid alone is an eighth of the picture, and never escapes.
    "mandelbrot": Case((128, 128), (16, 16), "u8[N] 2048 100", 0, N, N // 8 * 100 * 5),
    "nearest_centre": Case("N/256", 256, "f32[N,4] i32[N] f32[64] 16", 16 * N, 4 * N, 128 * N),
    "tridiagonal": Case(
        "FEW/128", 128, "f64[N] f64[N] f64[N] f64[N] FEW 64", 31 * N, 16 * N, 5 * N, "fp64"
    ),
    "layer_norm": Case(
        "N/2048", (32, 4), "f32[N] f32[512] f32[512] f32[N] 512", 4 * N, 4 * N, 5 * N
    ),
    "rms_norm_bf16": Case("N/512", 512, "bf16[N] bf16[N] 512", 2 * N, 2 * N, 10 * N),
    "swiglu_half": Case("N/256", 256, "f16[N,2] f16[N,2] f16[N,2]", 8 * N, 4 * N, 4 * N, "sfu"),
    "embedding": Case("FEW", 128, "i64[FEW] f32[50000,512] f32[FEW,512] 512", 8 * FEW, 2048 * FEW),
    "max_pool": Case("N/1024", 256, "f32[N] f32[N/4] i32[N/4] 128 3 2", 4 * N, 2 * N),
    "adam": Case(
        "N/256", 256, "f32[N] f32[N] f32[N] f32[N] 0.001 10", 16 * N, 12 * N, 2 * N, "fp64"
    ),
    "rotary": Case("FEW", 64, "f32[N,2] 64", 8 * N, 8 * N, 4 * N),
    "int8_matvec": Case(
        1024, (32, 4), "i32[N] i32[1024] i8[4096] 1024 0.01", 4 * N, 4096, N, "int32"
    ),
    "checked_log": Case("N/256", 256, "f32[N] f32[N] N", 4 * N, 4 * N),
    "interpreter": Case("N/256", 256, "u8[16] 16 f32[N]", 4 * N, 4 * N, 16 * 2 * N, "int32"),
    # fibonacci(5) makes 7 additions.
    "recursion": Case("N/256", 256, "i32[N] 5", 0, 4 * N, 7 * 3 * N, "int32"),
    "tree_sums": Case("FEW/128", 128, "i32[N,4] i32[FEW] i32[FEW]", 4 * FEW, 4 * FEW),
    "power_modulo": Case(
        "N/256", 256, "u64[N] 65537 1000000007", 8 * N, 8 * N, 18 * 8 * N, "int32"
    ),
    "strided_view": Case(
        "N/256",
        256,
        "f32[N] f32[N] {i64(16),i64(64),i64(64),i64(64),i64(N/16),i64(64),i64(4096),i64(1),4}",
        4 * N,
        4 * N,
    ),
    "move_particles": Case(
        "N/256", 256, "{f32[N,8],i32(N),f32(0.01),f32(9.8)}", 32 * N, 32 * N, 4 * N
    ),
    "virtual_areas": Case("N/256", 256, "f32[N]", 4 * N, 4 * N, N),
    "heap_scratch": Case("FEW/128", 128, "f32[FEW,8] f32[FEW] 8", 32 * FEW, 4 * FEW),
    "atomic_maximum": Case("N/256", 256, "f32[N] f32[1]", 4 * N, 4),
    "cub_scan": Case("N/512", 128, "i32[N] i32[N]", 4 * N, 4 * N, N, "int32"),
    "cub_sort": Case("N/512", 128, "u32[N]", 4 * N, 4 * N, 8 * 4 * 4 * N, "shared_bytes"),
    "group_filter": Case("N/256", 256, "f32[N] f32[N] i32[1]", 4 * N, 0),
    "grid_normalise": Case("2*sms", 256, "f32[N] f32[1] N", 4 * N, 4 * N, 2 * N),
    "debug_norm": Case("N/128", 128, "f32[N] f32[1]", 4 * N, 4, 2 * N),
    "debug_matvec": Case("FEW/128", 128, "f32[64,FEW] f32[64] f32[FEW] FEW 64", 4 * N, 4 * FEW, N),
    "black_scholes": Case("N/256", 256, "f32[N] f32[N] f32[N] f32[N]", 12 * N, 4 * N, 5 * N, "sfu"),
    "random_walk": Case("FEW/128", 128, "f32[FEW] 42 8", 0, 4 * FEW, 8 * 2 * 8 * FEW, "int32"),
    "sobel": Case((64, 256), (32, 8), "u8[N] u8[N] 2048", N, N, 12 * N),
}


def setting_of(name, card, arguments=None):
    case, gpu = CASES[name], load_gpu(card)
    (path,) = (path for path, text in SOURCES.items() if f"void {name}(" in text)
    options = {
        "variables": {"N": N, "FEW": FEW},
        "cache": "cold",
        "shared_bytes": case.shared_bytes,
    }
    given = arguments or case.arguments.split()
    workload = read_workload(path, case.grid, case.block, given, **options)
    launch = Launches(workload, gpu.sms).launch(0)
    return prepare(kernel_in(path, name, gpu.arch, FLAGS.get(path.name, ())).binary, launch, gpu)
