"""From an operator's entry to what it has to do, whichever the card, and from that to kernels."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple, TypeAlias

from kernelcast.gpus import Gpu
from kernelcast.launch_files import LibraryEntry
from kernelcast.operators.attention import Attention, attention_of, attention_pass
from kernelcast.operators.convolutions import Convolution, convolutions_of
from kernelcast.operators.cudnn import convolution_passes
from kernelcast.operators.gemm import Product, product_pass
from kernelcast.operators.indexing import gather_of, scan_of, scatter_of, sort_of, table_of
from kernelcast.operators.norms import norm_of, pooling_of
from kernelcast.operators.passes import Held, Pass
from kernelcast.operators.products import Steps, products_of, recurrent_of
from kernelcast.operators.streaming import stream_pass
from kernelcast.operators.streams import Stream, plain_stream, stream_of
from kernelcast.operators.tensors import all_bytes, is_backward, named
from kernelcast.timing.memory.l2 import capacity_bytes

Task: TypeAlias = Stream | Product | Convolution | Attention | Steps

_TASKS: Mapping[str, Callable[[LibraryEntry], Iterable[Task]]] = {
    "product": products_of,
    "convolution": convolutions_of,
    "attention": lambda entry: [attention_of(entry)],
    "recurrent": recurrent_of,
    "norm": norm_of,
    "pooling": pooling_of,
    "gather": gather_of,
    "scatter": scatter_of,
    "scan": scan_of,
    "sort": sort_of,
}
"""The other kinds are one stream each."""


class Plan(NamedTuple):
    """It names no buffer, so the layers of a model share theirs."""

    name: str
    tasks: tuple[Task, ...]
    sampled: tuple[str, ...] = ()
    """The tensors of which it touches only a part, and so leaves little in L2."""


def plan_of(entry: LibraryEntry) -> Plan:
    describe, table = _TASKS.get(entry.kind or ""), table_of(entry)
    if describe and _is_on_an_empty_batch(entry):
        return Plan(entry.library, (plain_stream(0, all_bytes(entry.writes)),))
    tasks = tuple(describe(entry)) if describe else (stream_of(entry),)
    return Plan(entry.library, tasks, (table.name,) if table else ())


def _is_on_an_empty_batch(entry: LibraryEntry) -> bool:
    """An entry lists no empty tensor. The gradients of the weights are then only zeroed."""
    has_weights = entry.kind in ("convolution", "recurrent") and is_backward(entry)
    return has_weights and not named((*entry.reads, *entry.writes), "input")


def passes_of(plan: Plan, gpu: Gpu, held: Held) -> list[Pass]:
    passes: list[Pass] = []
    for task in plan.tasks:
        match task:
            case Stream():
                follows = passes and task.read_bytes + task.write_bytes < capacity_bytes(gpu)
                passes.append(stream_pass(task, gpu, Held(1, 1) if follows else held))
            case Product():
                passes.append(product_pass(task, gpu, held))
            case Convolution():
                passes += convolution_passes(task, gpu, held)
            case Attention():
                passes.append(attention_pass(task, gpu, held))
            case Steps(count, product, gates):
                stays = Held(product.right_bytes < capacity_bytes(gpu), 1)
                passes.append(product_pass(product, gpu, stays).times(count))
                passes.append(stream_pass(gates, gpu, Held(1, 1)).times(count))
    return passes
