"""What kind of work each of PyTorch's operators is, from its name, its tags and its schema."""

from __future__ import annotations

import functools
from typing import Any

import torch

from kernelcast_guest.pytorch.device import C


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())


ALLOCATING = names(
    "empty empty_strided empty_like empty_permuted new_empty new_empty_strided _efficientzerotensor"
)
_FILLS = names("""
    zeros ones full zeros_like ones_like full_like new_zeros new_ones new_full fill zero arange
    linspace logspace eye scalar_tensor _foreach_zero
""")
_DRAWS = names("""
    rand randn randint rand_like randn_like randint_like normal uniform bernoulli random exponential
    geometric cauchy log_normal
""")
_COPIES = names("""
    copy _to_copy clone cat stack repeat flip roll constant_pad_nd _foreach_copy slice_backward
    select_backward slice_scatter select_scatter
""")
_ELEMENTWISE = names("""
    gelu gelu_backward silu silu_backward mish mish_backward relu threshold threshold_backward
    leaky_relu leaky_relu_backward elu elu_backward celu hardtanh hardtanh_backward hardswish
    hardswish_backward hardsigmoid hardsigmoid_backward hardshrink softshrink softplus
    softplus_backward sigmoid_backward tanh_backward log_sigmoid_forward log_sigmoid_backward glu
    _prelu_kernel where masked_fill tril triu native_dropout native_dropout_backward floor_divide
    rsub complex polar mse_loss_backward lerp addcmul addcdiv clamp eq ne lt le gt ge __lshift__
    __rshift__ __ilshift__ __irshift__ _fused_adam _fused_adamw _fused_sgd _fused_adagrad
    _amp_foreach_non_finite_check_and_unscale _amp_update_scale
""")
_REDUCTIONS = names("""
    sum nansum mean prod amax amin aminmax max min argmax argmin any all var std var_mean std_mean
    linalg_vector_norm norm _softmax _log_softmax _softmax_backward_data _log_softmax_backward_data
""")
_REDUCING = names("_foreach_norm _foreach_max _foreach_powsum")
_RANKING = names("topk sort argsort argmax argmin max min multinomial kthvalue")
_UNDECLARED_WRITES = {"native_batch_norm": ("running_mean", "running_var")}


class Traits:
    def __init__(self, op: Any) -> None:
        schema, tags = op._schema, op.tags
        self.name: str = schema.name
        """Without the overload, as in `aten::add_`."""
        own = self.name.partition("::")[2]
        self.is_aten = self.name.startswith("aten::")
        self.stem = own if own.endswith("__") else own.removesuffix("_")
        self.parameters = [each.name for each in schema.arguments]
        self.defaults = {x.name: x.default_value for x in schema.arguments if x.has_default_value()}
        self.outs = [each.name for each in schema.arguments if each.is_out]
        written = [x.name for x in schema.arguments if x.alias_info and x.alias_info.is_write]
        self.written = [*written, *_UNDECLARED_WRITES.get(self.stem, ())]
        self.result_count = len(schema.returns)
        self.is_view = torch.Tag.inplace_view in tags or own in ("_unsafe_view", "set_", "resize_")
        self.is_view |= not written and any(each.alias_info for each in schema.returns)
        self.is_view &= self.is_aten
        self.is_composite = self.has_kernel(op, "CompositeImplicitAutograd") and not any(
            self.has_kernel(op, key) for key in ("CPU", "Meta", "CompositeExplicitAutograd")
        )
        self.is_random = torch.Tag.nondeterministic_seeded in tags or self.stem in _DRAWS
        self.is_pointwise = torch.Tag.pointwise in tags
        self.is_for_lists = self.stem.startswith(("_foreach_", "_fused_ada", "_fused_sgd", "_amp_"))
        self.kind = self._kind() if self.is_aten else None
        is_plain_extreme = self.stem in ("max", "min") and self.result_count == 1
        self.ranks = self.stem in _RANKING and not is_plain_extreme
        self.unread = set(self.outs)
        """The arguments whose contents make no difference."""
        patterned = self.stem.endswith("_like") or self.stem.startswith("new_")
        replaces = self.kind in ("fill", "random") or self.stem in ("copy", "_foreach_copy")
        if patterned or (replaces and "self" in written):
            self.unread.add("self")

    @staticmethod
    def has_kernel(op: Any, key: str) -> bool:
        return bool(C._dispatch_has_kernel(op.name())) and bool(
            C._dispatch_has_kernel_for_dispatch_key(op.name(), key)
        )

    def _kind(self) -> str | None:
        """As `kind` in a launch file."""
        for kind, stems in (("fill", _FILLS), ("random", _DRAWS), ("copy", _COPIES)):
            if self.stem in stems:
                return kind
        mapped = self.is_pointwise or self.stem in _ELEMENTWISE or self.is_for_lists
        if self.stem == "equal" or (not mapped and self.stem in _REDUCTIONS):
            return "reduction"
        return "elementwise" if mapped and self.stem not in _REDUCING else None


traits_of = functools.cache(Traits)
