"""Entries of libraries' operators, and their forecasts."""

import math
from pathlib import Path

from kernelcast.forecaster.forecaster import Forecaster
from kernelcast.launch_files import LibraryEntry, Operand
from kernelcast.workload.record import Workload


def tensor(name, *shape, dtype="bf16", order=None, buffer=None):
    """`order` lists the axes from the outermost."""
    order = order or range(len(shape))
    inner = {axis: math.prod(shape[x] for x in order[n + 1 :]) for n, axis in enumerate(order)}
    return Operand(name, buffer or name, dtype, shape, tuple(map(inner.get, range(len(shape)))))


def call(library, kind, reads, writes, **settings):
    return LibraryEntry("a", library, 1, tuple(reads), tuple(writes), tuple(settings.items()), kind)


def whole(entry, gpu, **more):
    return Forecaster(Workload(Path("l.toml"), (entry,), stored=True, **more)).forecast(gpu)


def on_card(entry, gpu):
    return whole(entry, gpu).launches[0].forecast


def product(m, n, k, dtype="bf16", batch=(), more=(), **settings):
    out = "bf16" if dtype == "e4m3" else "i32" if dtype == "i8" else dtype
    reads = [tensor("mat1", *batch, m, k, dtype=dtype), tensor("mat2", *batch, k, n, dtype=dtype)]
    result = tensor("result", *batch, m, n, dtype=out)
    return call("aten::mm", "product", [*reads, *more], [result], **settings)


def convolution(
    c, k, side, window, groups=1, stride=1, dtype="f16", last=True, mask=None, images=64, **settings
):
    layout = {"dtype": dtype, "order": (0, 2, 3, 1) if last else None}
    reads = [tensor("input", images, c, side, side, **layout)]
    reads.append(tensor("weight", k, c // groups, window, window, **layout))
    out = images, k, side // stride, side // stride
    if mask:
        gradient, made = tensor("grad_output", *out, **layout), tensor("result", 8, dtype=dtype)
        name, settings = "aten::convolution_backward", {"output_mask": mask, **settings}
        return call(name, "convolution", [gradient, *reads], [made], stride=stride, **settings)
    result = tensor("result", *out, **layout)
    return call("aten::convolution", "convolution", reads, [result], stride=stride, **settings)


def attention(batch, heads, shared, queries, keys, kernel="cudnn", suffix="", **settings):
    reads = [tensor("query", batch, heads, queries, 128)]
    reads += (tensor(name, batch, shared, keys, 128) for name in ("key", "value"))
    name = f"aten::_scaled_dot_product_{kernel}_attention{suffix}"
    return call(
        name, "attention", reads, [tensor("result", batch, heads, queries, 128)], **settings
    )


def norm(name, *shape, order=None, **settings):
    reads, writes = ([tensor(x, *shape, order=order)] for x in ("input", "result"))
    return call(f"aten::native_{name}_norm", "norm", reads, writes, **settings)
