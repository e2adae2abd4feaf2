"""Operators that a card runs as one, forward and backward, and that `meta` would take apart."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import torch

from kernelcast_guest.pytorch import costs, operators, randomness
from kernelcast_guest.pytorch.blocks import Operand
from kernelcast_guest.pytorch.contents import BYTE_S
from kernelcast_guest.pytorch.device import C, Layout, unobserved
from kernelcast_guest.pytorch.kinds import kind_by_name
from kernelcast_guest.pytorch.operators import Input, Operation, widened
from kernelcast_guest.pytorch.steps import Work


class Fused(NamedTuple):
    name: str
    inputs: Sequence[str]
    results: list[Layout]
    kept: list[Layout]
    """What else it writes, for the backward pass."""
    settings: Mapping[str, Any]
    reference: Callable[..., Sequence[torch.Tensor]]
    """Gives the results on the CPU, differentiably."""
    products: float = 0
    is_random: bool = False

    def __call__(self, *tensors: torch.Tensor) -> Sequence[torch.Tensor]:
        return _Function.apply(self, *tensors)[: len(self.results)]  # type: ignore[no-any-return]


def _submit(
    fused: Fused, name: str, named: Any, made: list[Layout], compute: Any, seed: int | None
) -> tuple[torch.Tensor, ...]:
    with unobserved():
        inputs = [Input(key, Operand.of(tensor)) for key, tensor in named]
        moved = sum(x.size_bytes for x in made + [each.operand.layout for each in inputs])
        cost_s = 4 * moved * BYTE_S + fused.products * costs.PRODUCT_S * (
            1 + 2 * (name != fused.name)
        )
        results = tuple(each.on_card() for each in made)
        work, outputs = Work(compute, cost_s, name, seed), list(map(Operand.of, results))
        kind = kind_by_name(name.partition("::")[2])
        operators.submit(Operation(name, kind, inputs, outputs, fused.settings, work))
    return results


def as_one_operator(
    name: str, kind: str, recorded: Mapping[str, Any], made: Layout, reference: Callable[..., Any],
    sources: Sequence[Any] = (), products: float = 0, settings: Mapping[str, Any] | None = None,
) -> Any:  # fmt: skip
    """With no gradient. `reference` takes `sources`, or with none the tensors that are recorded."""

    def compute(given: list[torch.Tensor]) -> list[torch.Tensor]:
        return [reference(*map(widened, given[-len(sources) :]))]

    with unobserved():
        inputs = [Input(key, Operand.of(tensor)) for key, tensor in recorded.items()]
        moved = made.size_bytes + sum(each.operand.layout.size_bytes for each in inputs)
        inputs += (Input("", Operand.of(each), is_recorded=False) for each in sources)
        work = Work(compute, 4 * moved * BYTE_S + products * costs.PRODUCT_S, name, None)
        result = made.on_card()
        operators.submit(Operation(name, kind, inputs, [Operand.of(result)], settings or {}, work))
    return result


class _Function(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, fused: Fused, *tensors: torch.Tensor) -> Any:
        with unobserved():
            seed = randomness.next_seed() if fused.is_random else None

        def compute(given: list[torch.Tensor]) -> list[Any]:
            return [*fused.reference(*map(widened, given)), *[None] * len(fused.kept)]

        named = zip(fused.inputs, tensors)
        results = _submit(fused, fused.name, named, fused.results + fused.kept, compute, seed)
        kept = results[len(fused.results) :]
        ctx.fused, ctx.seed = fused, seed
        ctx.mark_non_differentiable(*kept)
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*tensors, *kept)
        return results

    @staticmethod
    def backward(ctx: Any, *grads: torch.Tensor | None) -> Any:
        fused, saved = ctx.fused, ctx.saved_tensors
        wanted = [n for n, needed in enumerate(ctx.needs_input_grad[1:]) if needed]
        arrived = [n for n, each in enumerate(grads) if each is not None]

        def compute(given: list[torch.Tensor]) -> Any:
            with _with_autograd():
                inputs = [widened(each).clone() for each in given[: len(fused.inputs)]]
                leaves = [inputs[n].requires_grad_() for n in wanted]
                results = fused.reference(*inputs)
                pairs = zip(arrived, given[len(saved) :])
                total = sum((results[n] * grad.clone()).sum() for n, grad in pairs)
                return torch.autograd.grad(total, leaves, allow_unused=True)

        names = [*fused.inputs, *["kept"] * len(fused.kept), *["grad_output"] * len(arrived)]
        named = zip(names, [*saved, *(grads[n] for n in arrived)])
        with unobserved():
            made = [Layout.of(torch.empty_like(Layout.of(saved[n]).shadow())) for n in wanted]
        results = _submit(fused, f"{fused.name}_backward", named, made, compute, ctx.seed)
        return (None, *map(dict(zip(wanted, results)).get, range(len(fused.inputs))))


@contextlib.contextmanager
def _with_autograd() -> Iterator[None]:
    """Even within an operator, where PyTorch has turned it off."""
    with torch.inference_mode(False), torch.enable_grad():
        keys = C._dispatch_tls_local_include_set(), C._dispatch_tls_local_exclude_set()
        with C._ForceDispatchKeyGuard(keys[0], keys[1].remove(C.DispatchKey.ADInplaceOrView)):
            yield
