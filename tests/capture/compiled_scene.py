"""A compiled training step, and a kernel that lengths steer and whose result is read."""

import torch
import triton
import triton.language as tl


@triton.jit
def count(lengths, total):
    for _ in range(tl.load(lengths + tl.program_id(0))):
        tl.atomic_add(total, 1)


@torch.compile
def layer(x, weight):
    return (x @ weight * torch.tensor(2.0, device="cuda")).sin()


@torch.compile
def project(x, weight):
    return (x @ weight.t())[:4].neg()


x = torch.randn(256, 256, device="cuda")
weight = torch.randn(256, 256, device="cuda", requires_grad=True)
odd = [torch.empty(size, 512, device="cuda", dtype=torch.float16) for size in (8192, 1027)]
lengths = torch.arange(5, device="cuda", dtype=torch.int32)
total, graph = lengths.new_zeros(1), torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    count[(5,)](lengths, total)
with torch.cuda.nvtx.range("step"):
    result = layer(x, weight)
    project(*odd)
    result.backward(x)
    graph.replay()
    graph.replay()
assert total.item() == 20
