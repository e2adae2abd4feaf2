"""A matrix product that runs as FP32 multiply-adds, on a card whose tensor cores are faster."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from kernelcast.advice.subject import Subject, Suspect
from kernelcast.advice.trial import most_of
from kernelcast.launch import ELEMENT_BYTES
from kernelcast.sass.opcodes import LOADS, Unit
from kernelcast.sass.operands import Kind
from kernelcast.support.arrays import Array

_LEAST_SIDE = 16
"""Of a product that fills the tensor cores' tiles."""
_SLACK = 1.5
_SUPPLIERS = LOADS | {"HADD2"}
"""The last is how a half becomes a float."""


def suspects(subject: Subject) -> Iterator[Suspect]:
    rates, timing = subject.setting.gpu.rates, subject.setting.timing
    single, half = rates.tensor_tf32 or 0, rates.tensor_fp16_fp32 or 0
    rate = single if single > rates.fp32 else half
    if rate <= rates.fp32 or (subject.totals.executions @ (subject.setting.units == Unit.TENSOR)):
        return
    products = _of_loaded_values(subject)
    fmas = float(subject.totals.threads[products].sum())
    if not fmas or not _is_a_matrix_product(subject, fmas):
        return
    kind = (
        "TF32, which keeps 10 bits of each input" if rate == single else "FP16 inputs and FP32 sums"
    )
    in_triton = 'input_precision="tf32"' if rate == single else "its inputs cast to tl.float16"
    sms = min(subject.setting.gpu.sms, subject.trace.launch.blocks)
    yield Suspect(
        subject.totals.executions * products,
        f"These multiply-adds form a matrix product, and the tensor cores, which are idle, are "
        f"{rate / rates.fp32:.2g} times as fast",
        f"If {kind}{',' * (rate == single)} will do, "
        + subject.say(
            "call cuBLAS, or use nvcuda::wmma on the tiles",
            triton=f"use tl.dot with {in_triton}",
            numba="call cuBLAS, through CuPy's or PyTorch's matmul",
        ),
        "low",
        subject.busy("fp32"),
        lambda: replace(
            subject.trial.without(products | _spared_loads(subject, fmas)),
            least_cycles=fmas / (rate * timing.warp_mma_share * sms),
        ),
        symptom=True,
    )


def _of_loaded_values(subject: Subject) -> Array:
    """The multiply-adds whose two factors are different values, each as it was loaded."""
    found, producers = subject.running("FFMA"), subject.dataflow.producers
    for index in np.flatnonzero(found).tolist():
        left, right, _ = subject.code[index].op.sources[:3]
        feeding = [subject.code[each].op for each in producers[index]]
        found[index] = left.register != right.register and all(
            factor.kind is Kind.REGISTER
            and any(op.writes & factor.registers and op.opcode in _SUPPLIERS for op in feeding)
            for factor in (left, right)
        )
    return found


def _spared_loads(subject: Subject, fmas: float) -> Array:
    """A warp that has whole fragments of the result loads each value once, and not for each lane
    that needs it."""
    totals, loads = subject.totals, subject.running("LDS")
    side = math.sqrt(subject.trial.traffic.unique_bytes[1].max() / 4 / subject.warps)
    needed = 2 * fmas / side / 32 * subject.setting.wavefront_cycles
    if side < _LEAST_SIDE:
        return np.zeros_like(loads)
    return most_of(
        loads,
        max(round((totals.executions * subject.setting.pipe_cycles)[loads].sum() / needed), 1),
    )


def _is_a_matrix_product(subject: Subject, fmas: float) -> bool:
    """For A, B and C, a product makes sqrt(|A| |B| |C|) multiply-adds, and batches make fewer. A
    convolution, or all pairs of some points, makes far more. Every element must be used often."""
    widths = np.array([ELEMENT_BYTES[each.dtype] for each in subject.trace.allocations])
    read, written = subject.trial.traffic.unique_bytes / np.where(widths < 2, 4, widths)
    inputs = np.sort(read[(read > 0) & (written < read / 2)])[::-1]
    if not inputs.size or not written.any():
        return False
    sizes = inputs[0], inputs[min(1, inputs.size - 1)], written.max()
    return bool(_LEAST_SIDE * max(sizes) <= fmas <= _SLACK * math.sqrt(math.prod(sizes)))
