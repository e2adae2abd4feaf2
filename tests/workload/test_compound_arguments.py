"""Structs, tensor maps, textures and clusters, from the command line to the trace."""

from pathlib import Path

import numpy as np
import pytest

GATHER = """
struct Range { long long first; int step; };
struct Job { float* out; const int* index; double scale; Range range; };
__global__ void gather(Job job) {
    job.out[job.index[job.range.first + threadIdx.x * job.range.step]] = job.scale;
}
"""


def test_a_structs_fields_reach_the_kernel(cli):
    Path("gather.cu").write_text(GATHER)
    np.save("index.npy", np.arange(1024, dtype=np.int32))

    def sectors(step):
        job = f"{{f32[1024], index.npy, f64(0.5), {{i64(8), {step}}}}}"
        forecast = cli.json(f"predict gather.cu --gpu t4 --grid 1 --block 32 --arg '{job}'")
        assert forecast["assumptions"] == []
        return forecast["counts"]["global_store_sectors"]

    assert (sectors(1), sectors(8)) == (4, 32)


@pytest.mark.parametrize(
    "argument",
    ["{1, {f32[1<<33]}}", "tensormap(f32[1<<23,1024], box=[8,8])", "texture(f32[1<<33])"],
)
def test_buffers_inside_arguments_must_fit_the_card(cli, saxpy, argument):
    message = cli.error(f"predict {saxpy} --gpu t4 --grid 1 --block 32 --arg '{argument}'")
    assert "the buffers take 32.0 GiB" in message


def test_a_textures_contents_reach_the_kernel(cli):
    Path("scatter.cu").write_text(
        "__global__ void scatter(int* out, unsigned long long places) {\n"
        "    out[tex1Dfetch<int>(places, threadIdx.x)] = 1;\n"
        "}\n"
    )
    np.save("places.npy", 2 * np.arange(32, dtype=np.int32))
    line = "predict scatter.cu --gpu t4 --grid 1 --block 32 --arg i32[64] --arg texture(places.npy)"
    assert cli.json(line)["counts"]["global_store_sectors"] == 8


def test_cluster_dims_reach_the_kernel(cli):
    Path("rank.cu").write_text(
        "__global__ void rank(int* out) {\n"
        "    unsigned rank;\n"
        '    asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));\n'
        "    if (rank == 0) out[blockIdx.x] = 1;\n"
        "}\n"
    )
    line = "predict rank.cu --gpu h100-sxm --grid 8 --block 1 --arg i32[8] --set C=4"
    assert cli.json(line)["counts"]["global_store_sectors"] == 8
    assert cli.json(f"{line} --cluster-dims C")["counts"]["global_store_sectors"] == 2
    assert "multiple of the cluster" in cli.error(f"{line} --cluster-dims 3")
    assert "--cluster-dims" in cli.error(f"{line} --cluster-dims 0")


def test_clusters_need_hopper(cli, saxpy_launch):
    assert "Hopper" in cli.error(f"{saxpy_launch} --cluster-dims 2")
