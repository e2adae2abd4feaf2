"""PyTorch's operators at several shapes, forward and with their backward pass."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

from gpu_check.calls import Recipe, Work

Maker = Callable[..., Any]
"""Gives a tensor of random numbers with the shape that it is called with."""


def _gemm(torch: Any, new: Maker, batch: int, m: int, n: int, k: int, transposed: bool) -> Work:
    lead = (batch,) * (batch > 1)
    a, b = new(*lead, m, k), new(*lead, n, k).mT if transposed else new(*lead, k, n)
    return lambda: a @ b


def _linear(torch: Any, new: Maker, m: int, n: int, k: int) -> Work:
    x, weight, bias = new(m, k), new(n, k), new(n)
    return lambda: torch.nn.functional.linear(x, weight, bias)


def _convolution(
    torch: Any,
    new: Maker,
    images: int,
    c: int,
    k: int,
    side: int,
    window: int,
    stride: int,
    groups: int,
    channels_last: bool,
) -> Work:
    layout = torch.channels_last if channels_last else torch.contiguous_format
    x, weight = (
        new(*shape, layout=layout)
        for shape in ((images, c, side, side), (k, c // groups, window, window))
    )
    return lambda: torch.nn.functional.conv2d(x, weight, None, stride, window // 2, 1, groups)


def _attention(
    torch: Any,
    new: Maker,
    batch: int,
    heads: int,
    kv_heads: int,
    queries: int,
    keys: int,
    width: int,
    causal: bool,
) -> Work:
    q, k, v = new(batch, heads, queries, width), *(new(batch, kv_heads, keys, width) for _ in "kv")
    attend = torch.nn.functional.scaled_dot_product_attention
    return lambda: attend(q, k, v, is_causal=causal, enable_gqa=kv_heads != heads)


def _rows(operator: Callable[..., Any], two_matrices: bool = False) -> Callable[..., Work]:
    def make(torch: Any, new: Maker, rows: int, width: int) -> Work:
        x, other = new(rows, width), new(rows, width) if two_matrices else new(width)
        return lambda: operator(torch.nn.functional, x, other)

    return make


def _images(operator: Callable[..., Any]) -> Callable[..., Work]:
    def make(torch: Any, new: Maker, images: int, c: int, side: int, channels_last: bool) -> Work:
        layout = torch.channels_last if channels_last else torch.contiguous_format
        x, gain = new(images, c, side, side, layout=layout), new(c)
        return lambda: operator(torch.nn.functional, x, gain)

    return make


def _indexed(operator: Callable[..., Any], by_row: bool) -> Callable[..., Work]:
    def make(torch: Any, new: Maker, count: int, choices: int, width: int) -> Work:
        table = new(count, choices) if by_row else new(choices, width)
        index = torch.randint(choices, (count,), device=table.device)
        return lambda: operator(torch.nn.functional, table, index)

    return make


def _optimiser(name: str) -> Callable[..., Work]:
    def make(torch: Any, new: Maker, tensors: int, length: int, fused: bool) -> Work:
        weights = [new(length).requires_grad_() for _ in range(tensors)]
        for each in weights:
            each.grad = new(length)
        momentum = {"momentum": 0.9} if name == "SGD" else {}
        way = {"fused" if fused else "foreach": True}
        return getattr(torch.optim, name)(weights, lr=1e-6, **momentum, **way).step

    return make


_GEMMS = [
    *((1, side, side, side, True) for side in (256, 512, 1024, 2048, 4096, 8192)),
    *((1, m, 4096, 4096, True) for m in (1, 16, 128, 1000)),
    *((1, 8192, 3072, 768, False), (1, 768, 768, 32768, False), (1, 8192, 50257, 768, True)),
    *((96, 1024, 1024, 64, True), (96, 1024, 64, 1024, False), (2048, 64, 64, 64, False)),
]
_CONVOLUTIONS = [
    (64, *shape, last)
    for shape in (
        *((3, 64, 224, 7, 2, 1), (64, 64, 56, 3, 1, 1), (64, 256, 56, 1, 1, 1)),
        *((128, 128, 56, 3, 2, 1), (256, 256, 14, 3, 1, 1), (2048, 512, 7, 1, 1, 1)),
        *((256, 256, 28, 3, 1, 32), (144, 144, 56, 3, 1, 144), (384, 384, 14, 7, 1, 384)),
    )
    for last in (False, True)
]
_ATTENTIONS = [
    *((8, 12, 12, 1024, 1024, 64, causal) for causal in (False, True)),
    *((2, 32, 8, 4096, 4096, 128, causal) for causal in (False, True)),
    *((64, 12, 12, 197, 197, 64, False), (32, 16, 16, 512, 512, 64, False)),
    *((1, 32, 8, 1, 8192, 128, False), (64, 32, 8, 1, 2048, 128, False)),
]
_ROWS = [(512, 768), (16384, 1024), (8192, 8192), (1024, 50257)]
_IMAGES = [(64, *shape, last) for shape in ((64, 112), (1024, 14)) for last in (False, True)]
_LOOK_UPS = [(8192, 50257, 768), (1 << 20, 1 << 20, 32)]
_STEPS = [(*shape, fused) for shape in ((16, 1 << 23), (256, 1 << 14)) for fused in (False, True)]
_MATRIX, _BOTH = ("bf16", "tf32", "f32"), ("bf16", "f32")

OPERATORS: dict[str, tuple[Callable[..., Work], list[Any], tuple[str, ...]]] = {
    "gemm": (_gemm, _GEMMS, (*_MATRIX, "f16")),
    "convolution": (_convolution, _CONVOLUTIONS, ("bf16", "tf32")),
    "linear": (_linear, [(8192, 3072, 768), (512, 768, 3072), (4096, 11008, 4096)], _MATRIX),
    "attention": (_attention, _ATTENTIONS, ("bf16",)),
    "layer_norm": (_rows(lambda f, x, g: f.layer_norm(x, g.shape, g, g)), _ROWS, _BOTH),
    "rms_norm": (_rows(lambda f, x, g: f.rms_norm(x, g.shape, g)), _ROWS, _BOTH),
    "softmax": (_rows(lambda f, x, _: f.softmax(x, -1)), _ROWS, _BOTH),
    "sum_of_rows": (_rows(lambda f, x, _: x.sum(1)), _ROWS, _BOTH),
    "sum_of_columns": (_rows(lambda f, x, _: x.sum(0)), _ROWS, _BOTH),
    "product": (_rows(lambda f, x, other: x * other, True), _ROWS, _BOTH),
    "add_bias": (_rows(lambda f, x, g: x + g), _ROWS, _BOTH),
    "gelu": (_rows(lambda f, x, _: f.gelu(x)), _ROWS, _BOTH),
    "dropout": (_rows(lambda f, x, _: f.dropout(x, 0.1)), _ROWS, _BOTH),
    "transpose": (_rows(lambda f, x, _: x.T.contiguous()), _ROWS, _BOTH),
    "batch_norm": (
        _images(lambda f, x, g: f.batch_norm(x, None, None, g, g, True)),
        _IMAGES,
        _BOTH,
    ),
    "max_pool": (_images(lambda f, x, _: f.max_pool2d(x, 3, 2, 1)), _IMAGES, _BOTH),
    "group_norm": (_images(lambda f, x, g: f.group_norm(x, 32, g, g)), _IMAGES, _BOTH),
    "embedding": (_indexed(lambda f, table, i: f.embedding(i, table), False), _LOOK_UPS, _BOTH),
    "cross_entropy": (
        _indexed(lambda f, logits, i: f.cross_entropy(logits, i), True),
        [(8192, 50257, 0), (256, 1000, 0)],
        _BOTH,
    ),
    "adamw": (_optimiser("AdamW"), _STEPS, ("f32",)),
    "sgd": (_optimiser("SGD"), _STEPS, ("f32",)),
}
"""Each with the function that makes it, its shapes and its types. Every third is held out."""
_FORWARD_ONLY = ("gemm", "adamw", "sgd", "sum_of_rows", "sum_of_columns", "transpose")


def recipes() -> Iterator[Recipe]:
    for number, (name, (make, shapes, dtypes)) in enumerate(OPERATORS.items()):
        names = make.__code__.co_varnames[2 : make.__code__.co_argcount]
        passes = (False,) if name in _FORWARD_ONLY else (False, True)
        for shape, dtype, backward in itertools.product(shapes, dtypes, passes):
            yield Recipe(
                "operators",
                name,
                "held-out" if number % 3 == 2 else "fit",
                {**dict(zip(names, shape, strict=True)), "dtype": dtype, "backward": backward},
                build,
                metered=not backward and shape in _METERED and dtype != "f16",
            )


_METERED = (_GEMMS[3], _GEMMS[5], _GEMMS[7], _CONVOLUTIONS[9], *_ATTENTIONS[2::5], _ROWS[2])


def build(torch: Any, device: str, name: str, dtype: str, backward: bool, **shape: Any) -> Work:
    """With `backward`, the work is the forward pass and then the gradient of every input."""
    kind = {"bf16": torch.bfloat16, "f16": torch.float16}.get(dtype, torch.float32)
    inputs: list[Any] = []

    def new(*sizes: int, layout: Any = torch.contiguous_format) -> Any:
        tensor = torch.randn(sizes, dtype=kind, device=device).contiguous(memory_format=layout)
        inputs.append(tensor.requires_grad_(backward))
        return tensor

    forward = OPERATORS[name][0](torch, new, **shape)
    if not backward:
        return forward
    gradient = torch.randn_like(forward())
    return lambda: torch.autograd.grad(forward(), inputs, gradient, allow_unused=True)
