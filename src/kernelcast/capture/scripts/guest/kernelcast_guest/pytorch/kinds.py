"""What kind of work each of PyTorch's operators is, from its name, its tags and its schema."""

from __future__ import annotations

import functools
import re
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
    select_backward slice_scatter select_scatter diagonal_backward diagonal_scatter unfold_backward
    as_strided_scatter im2col col2im pixel_shuffle pixel_unshuffle channel_shuffle diag_embed rot90
    reflection_pad1d reflection_pad2d reflection_pad3d replication_pad1d replication_pad2d
    replication_pad3d block_diag tril_indices triu_indices split_with_sizes_copy _chunk_cat
    diagonal_copy
""")
_ELEMENTWISE = names("""
    gelu gelu_backward silu silu_backward mish mish_backward relu threshold threshold_backward
    leaky_relu leaky_relu_backward elu elu_backward celu hardtanh hardtanh_backward hardswish
    hardswish_backward hardsigmoid hardsigmoid_backward hardshrink softshrink softplus
    softplus_backward sigmoid_backward tanh_backward log_sigmoid_forward log_sigmoid_backward glu
    _prelu_kernel where masked_fill tril triu native_dropout native_dropout_backward floor_divide
    rsub complex polar mse_loss_backward lerp addcmul addcdiv clamp eq ne lt le gt ge __lshift__
    __rshift__ __ilshift__ __irshift__ _fused_adam _fused_adamw _fused_sgd _fused_adagrad
    _amp_foreach_non_finite_check_and_unscale _amp_update_scale _prelu_kernel_backward
    glu_backward smooth_l1_loss_backward huber_loss_backward binary_cross_entropy_backward
    linalg_cross isin hardshrink_backward softshrink_backward masked_scatter
    addr affine_grid_generator
""")
_REDUCTIONS = names("""
    sum nansum mean prod amax amin aminmax max min argmax argmin any all var std var_mean std_mean
    linalg_vector_norm norm _softmax _log_softmax _softmax_backward_data _log_softmax_backward_data
    _safe_softmax logsumexp count_nonzero nonzero trace dist mse_loss smooth_l1_loss huber_loss
    binary_cross_entropy binary_cross_entropy_with_logits _foreach_norm _foreach_max _foreach_powsum
    _weight_norm_interface _weight_norm_interface_backward dot vdot allclose equal
    _is_all_true _is_any_true renorm
""")
_BY_NAME = {
    "fill": _FILLS,
    "random": _DRAWS,
    "copy": _COPIES,
    "product": names("""
        mm addmm bmm baddbmm mv addmv _int_mm _scaled_mm _scaled_mm_v2 _addmm_activation addbmm
        _grouped_mm
    """),
    "convolution": names("convolution _convolution convolution_backward"),
    "gather": names("""
        embedding index index_select gather take nll_loss_forward nll_loss2d_forward _unsafe_index
        repeat_interleave _embedding_bag _embedding_bag_forward_only bucketize searchsorted
    """),
    "scatter": names("""
        index_put _index_put_impl _unsafe_index_put index_add index_copy index_fill index_reduce put
        scatter scatter_add scatter_reduce embedding_dense_backward _embedding_bag_backward
        nll_loss_backward nll_loss2d_backward bincount histc max_unpool2d max_unpool3d
    """),
    "scan": names("cumsum cumprod cummax cummin logcumsumexp"),
    "sort": names("""
        sort topk kthvalue median multinomial randperm _unique _unique2 unique_consecutive
    """),
}
_BY_PATTERN = {
    "norm": r"native_(layer|group|batch)_norm(_backward)?|_native_batch_norm_legit.*|"
    r"cudnn_batch_norm(_backward)?|_fused_rms_norm(_backward)?",
    "attention": r"_scaled_dot_product_(flash|efficient|cudnn)_attention(_backward)?",
    "pooling": r"_?(adaptive_)?(max|avg)_pool\dd.*|_?upsample_.*|grid_sampler_\dd(_backward)?",
    "recurrent": r"_cudnn_rnn(_backward)?",
    "elementwise": r"_thnn_fused_(lstm|gru)_cell(_backward)?",
    "copy": r"re(flec|plica)tion_pad\dd_backward",
}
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
        if kind := kind_by_name(self.stem):
            return kind
        if self.stem.startswith("_foreach_") and self.stem in _REDUCTIONS:
            return "reduction"
        mapped = self.is_pointwise or self.stem in _ELEMENTWISE or self.is_for_lists
        if self.stem in ("equal", "allclose") or (not mapped and self.stem in _REDUCTIONS):
            return "reduction"
        return "elementwise" if mapped else None


def kind_by_name(stem: str) -> str | None:
    listed = (kind for kind, stems in _BY_NAME.items() if stem in stems)
    matched = (kind for kind, pattern in _BY_PATTERN.items() if re.fullmatch(pattern, stem))
    return next(listed, None) or next(matched, None)


traits_of = functools.cache(Traits)
