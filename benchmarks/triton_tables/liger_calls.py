"""A script for capture. It times Liger's operators on inputs like those behind liger.csv.

liger_calls.py JOBS RESULTS reads a list of jobs as JSON, and writes a line for each: the time in
milliseconds, or an error.
"""

import importlib
import json
import sys
import traceback
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import liger_kernel
import torch
import torch.distributed.tensor  # Liger uses it, and counts on others to import it
import triton.testing

_VOCABULARIES = {"llama_2_7b": 32000, "llama_3_8b": 128256, "deepseek_v2_lite": 102400}
_VOCABULARIES |= {"deepseek_v3": 129280} | {f"qwen2.5_{n}b": 152064 for n in (7, 14, 72)}
_SHARED_HARNESS_SINCE = "2026-05-15"
"""From then on, most operators were timed by one function."""


class Call(NamedTuple):
    inputs: list[torch.Tensor]
    forward: Callable[[], Any]


def part(path: str) -> Any:
    module, _, name = path.rpartition(".")
    return getattr(importlib.import_module(f"liger_kernel.{module}"), name)


def normal(job: Any, *shape: int, dtype: str = "float32") -> torch.Tensor:
    dtype = getattr(job, "dtype", dtype).removeprefix("torch.")
    return torch.randn(shape, dtype=getattr(torch, dtype), requires_grad=True)


def matrix(job: Any) -> torch.Tensor:
    if job.x_name == "model_config":
        return normal(job, job.bsz * job.seq_len, _VOCABULARIES[job.x])
    if job.x_name in ("BT", "T"):
        return normal(job, job.x, getattr(job, "vocab_size", None) or job.hidden_size)
    return normal(job, getattr(job, "M", None) or job.B * job.T, job.x)


def layer(path: str, arguments: Callable[[Any, int], tuple], cast: bool = False) -> Callable:
    def call(job: Any) -> Call:
        x = matrix(job)
        module = part(f"transformers.{path}")(*arguments(job, x.shape[1]))
        module = module.to(x.dtype) if cast else module
        return Call([x], lambda: module(x))

    return call


def divergence(path: str, of_input: str, of_target: str) -> Callable:
    def call(job: Any) -> Call:
        x, loss = getattr(matrix(job), of_input)(-1), part(f"transformers.{path}")()
        target = getattr(matrix(job).detach(), of_target)(-1)
        return Call([x], lambda: loss(x, target))

    return call


def cross_entropy(job: Any) -> Call:
    x, loss = matrix(job), part("transformers.cross_entropy.LigerCrossEntropyLoss")()
    target = torch.randint(x.shape[1], x.shape[:1])
    return Call([x], lambda: loss(x, target))


def embedding(job: Any) -> Call:
    table = part("transformers.experimental.embedding.LigerEmbedding")(job.x, job.D)
    tokens = torch.randint(job.x, (job.B, job.T))
    return Call([], lambda: table(tokens))


def group_norm(job: Any) -> Call:
    batch, channels = (job.M, job.x) if job.x_name == "C" else (job.x // job.H, job.hidden_size)
    x, groups = normal(job, batch, channels, job.H), channels // job.channels_per_group
    module = part("transformers.group_norm.LigerGroupNorm")(channels, groups).to(x.dtype)
    return Call([x], lambda: module(x))


def add_rms_norm(job: Any) -> Call:
    x, residual = matrix(job), matrix(job)
    if "fused" in job.provider:
        fused = part("transformers.fused_add_rms_norm.LigerFusedAddRMSNorm")(x.shape[1])
        return Call([x, residual], lambda: fused(x, residual))
    norm = part("transformers.rms_norm.LigerRMSNorm")(x.shape[1], in_place=False)
    weight = torch.ones(x.shape[1], requires_grad=True)

    def apart() -> tuple[torch.Tensor, torch.Tensor]:
        total = x.float() + residual.float()
        return weight * norm(total).to(x.dtype), total.to(x.dtype)

    return Call([x, residual], apart)


def rotary(job: Any) -> Call:
    tokens, width = (job.x, job.hidden_size) if job.x_name == "T" else (job.seq_len, job.x)
    heads = [n for key, n in vars(job).items() if key.endswith("_heads")]
    width //= heads[0]
    q, k = (normal(job, 1, tokens, n, width) for n in heads)
    if job.operator == "llama4_rope":
        turns = torch.empty(1, tokens, width // 2, dtype=torch.complex64)
        rotate = part("transformers.llama4_rope.liger_llama4_text_rotary_pos_emb")
        return Call([q, k], lambda: rotate(q, k, turns))
    q, k = q.transpose(1, 2), k.transpose(1, 2)
    if job.operator == "rope":
        tables = [normal(job, 1, tokens, width).detach() for _ in "cs"]
        return Call([q, k], lambda: part("transformers.rope.liger_rotary_pos_emb")(q, k, *tables))
    tables = [normal(job, 3, 1, tokens, width).detach() for _ in "cs"]
    sections = [width // 8, width * 3 // 16, width * 3 // 16]
    rotate = part("transformers.qwen2vl_mrope.liger_multimodal_rotary_pos_emb")
    return Call([q, k], lambda: rotate(q, k, *tables, sections))


def megatron(job: Any) -> Call:
    x = normal(job, job.S, job.B, job.x * (1 + ("swiglu" in job.operator)), dtype="bfloat16")
    if "swiglu" in job.operator:
        gate = part("megatron.LigerMegatronSwiGLU")(in_place=job.provider == "liger_in_place")
        return Call([x], lambda: gate(x, None, False, False))
    if "entropy" in job.operator:
        loss, target = (
            part("megatron.LigerMegatronCrossEntropy")(),
            torch.randint(job.x, x.shape[:2]),
        )
        return Call([x], lambda: loss(x, target, tp_group=None))
    plain = {"sequence_parallel": False, "layernorm_zero_centered_gamma": False}
    config = types.SimpleNamespace(normalization="RMSNorm", **plain)
    norm = part("megatron.LigerMegatronRMSNorm")(config, job.x).to(x.dtype)
    return Call([x] * (job.mode == "backward"), lambda: norm(x))


CALLS = {
    "cross_entropy": cross_entropy,
    "dyt": layer("dyt.LigerDyT", lambda job, width: (width, job.beta)),
    "embedding": embedding,
    "fused_add_rms_norm": add_rms_norm,
    "group_norm": group_norm,
    "jsd": divergence("jsd.LigerJSD", "log_softmax", "log_softmax"),
    "kl_div": divergence("kl_div.LigerKLDIVLoss", "log_softmax", "softmax"),
    "layer_norm": layer("layer_norm.LigerLayerNorm", lambda job, width: (width,), cast=True),
    "poly_norm": layer("poly_norm.LigerPolyNorm", lambda job, width: ()),
    "relu_squared": layer("relu_squared.LigerReLUSquared", lambda job, width: ()),
    "rms_norm": layer("rms_norm.LigerRMSNorm", lambda job, width: (width,)),
    "softmax": layer("softmax.LigerSoftmax", lambda job, width: ()),
    "sparsemax": layer("sparsemax.LigerSparsemax", lambda job, width: (job.dim,)),
    "tvd": divergence("tvd.LigerTVDLoss", "softmax", "softmax"),
    **dict.fromkeys(("rope", "llama4_rope", "qwen2vl_mrope"), rotary),
    **{f"megatron_{name}": megatron for name in ("cross_entropy", "rms_norm", "swiglu")},
}


def time_ms(job: Any) -> float:
    inputs, forward = CALLS[job.operator](job)
    of_megatron = job.operator.startswith("megatron")
    shared = job.date >= _SHARED_HARNESS_SINCE and not of_megatron

    def outputs() -> tuple[torch.Tensor, ...]:
        found = found if isinstance(found := forward(), tuple) else (found,)
        return found[:1] if shared else found

    def backward(results: tuple, gradients: Any) -> None:
        if job.operator.endswith("rope") and not shared:
            torch.autograd.grad(results, inputs, gradients, retain_graph=True)
        else:
            torch.autograd.backward(results, gradients, retain_graph=True)

    def drawn(results: tuple) -> list[torch.Tensor | None]:
        return [torch.randn_like(each) if each.dim() or shared else None for each in results]

    def full() -> None:
        results = outputs()
        if of_megatron:
            results[0].sum().backward()
        else:
            backward(results, drawn(results) if shared or not inputs else gradients)

    gradients = drawn(results := outputs())
    if job.mode.endswith("forward"):
        work = torch.no_grad()(forward) if job.mode == "no-grad-forward" else forward
    else:
        whole = job.mode == "full" or of_megatron
        work = full if whole else lambda: backward(results, gradients)
    # The losses' gradients were left to add up from one call to the next.
    adds_up = job.mode == "full" and not shared and not results[0].dim()
    cleared = [each for each in inputs[: 1 if shared else None] if each.is_leaf and not adds_up]
    back_to_back = job.operator == "megatron_cross_entropy"
    timer = triton.testing.do_bench_cudagraph if back_to_back else triton.testing.do_bench
    return timer(work, grad_to_none=cleared)


def main() -> None:
    # The package's own __init__ needs Hugging Face's transformers, which its modules do not.
    package = sys.modules["liger_kernel.transformers"] = types.ModuleType("transformers")
    package.__path__ = [f"{liger_kernel.__path__[0]}/transformers"]
    with Path(sys.argv[2]).open("w") as results:
        for job in json.loads(Path(sys.argv[1]).read_text()):
            try:
                with torch.device("cuda"):
                    result = time_ms(types.SimpleNamespace(**job))
            except Exception as error:
                result = "".join(traceback.format_exception(error)[-2:])
            print(json.dumps(result), file=results, flush=True)


if __name__ == "__main__":
    main()
