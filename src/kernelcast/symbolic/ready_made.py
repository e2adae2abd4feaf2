"""The linear and the overlap model, with a cost for each feature."""

from collections.abc import Iterable, Sequence

from kernelcast.errors import KernelcastError
from kernelcast.symbolic.counting import count_kernel
from kernelcast.symbolic.features import parse_feature
from kernelcast.symbolic.model import Model
from kernelcast.symbolic.records import KernelCase

_STRIDES = ("lstride0_eq0", "lstride0_eq1", "lstride0_ne0_lstride0_ne1")
GLOBAL_FEATURES = (
    *(f"f_mem_access_global_float32_load_{stride}" for stride in _STRIDES),
    "f_mem_access_global_float32_store",
)
ON_CHIP_FEATURES = (
    *(f"f_op_float32_{op}" for op in ("madd", "add", "mul")),
    "f_mem_access_local_float32",
)
_BARRIER = "f_sync_barrier_local"
OVERHEAD_FEATURES = ("f_sync_kernel_launch", "f_thread_groups", _BARRIER)


def linear_model(
    features: Sequence[str] = (*OVERHEAD_FEATURES, *GLOBAL_FEATURES, *ON_CHIP_FEATURES),
) -> Model:
    """The sum of each feature times its cost. Barriers are paid by each work-group."""
    return Model(_sum(features))


def overlap_model(
    global_features: Sequence[str] = GLOBAL_FEATURES,
    on_chip_features: Sequence[str] = ON_CHIP_FEATURES,
    overhead_features: Sequence[str] = OVERHEAD_FEATURES,
) -> Model:
    """The overhead, plus a smooth maximum of the costs of global memory and of on-chip work."""
    lines = [f"memory = {_sum(global_features)}", f"on_chip = {_sum(on_chip_features)}"]
    overhead = f"{_sum(overhead_features)}\n    + " if overhead_features else ""
    return Model("\n".join([*lines, f"time = {overhead}smooth_max(memory, on_chip, p_sharpness)"]))


def ready_model(name: str, target: KernelCase | None = None, subgroup_size: int = 32) -> Model:
    """`linear` or `overlap`. With a target, it has the features of the work that the target does.

    An access with a tag gets a cost of its own, and the others are priced by their strides.
    """
    if name not in ("linear", "overlap"):
        raise KernelcastError(f"there is no ready-made model '{name}'; choose linear or overlap")
    if target is None:
        return linear_model() if name == "linear" else overlap_model()
    counts = count_kernel(target.kernel, subgroup_size)
    memory, on_chip, sums = [], [], dict[str, None]()
    for entry in counts.entries:
        if entry.kind == "op":
            on_chip.append(f"f_op_{entry.dtype}_{entry.op}")
        elif entry.space == "local":
            on_chip.append(f"f_mem_access_local_{entry.dtype}")
        elif entry.space == "global":
            access = f"f_mem_access_global_{entry.dtype}_{entry.direction}"
            by_stride = [f"{access}_{stride}" for stride in _STRIDES]
            by_tag = [f"{access}_tag_{tag}" for tag in entry.tags]
            memory += by_tag or (by_stride if entry.direction == "load" else [access])
            if by_tag and entry.direction == "load":
                sums[f"f_op_{entry.dtype}_add"] = None

    def used(features: Iterable[str]) -> list[str]:
        return [each for each in dict.fromkeys(features) if counts.value(each, target.sizes)]

    # A kernel that is stripped to a tagged load adds the values up and stores the sum.
    sink = ["f_mem_access_tag_sink"] * bool(sums)
    memory, on_chip, overhead = used(memory), used(on_chip), used(OVERHEAD_FEATURES)
    if name == "linear" or not (memory and on_chip):
        return linear_model([*overhead, *memory, *sink, *on_chip, *sums])
    return overlap_model([*memory, *sink], [*on_chip, *sums], overhead)


def _sum(features: Sequence[str]) -> str:
    if not features or isinstance(features, str):
        raise KernelcastError("give a list of one feature or more, as in ['f_op_float32_madd']")
    return "\n    + ".join(map(_term, dict.fromkeys(features)))


def _term(feature: str) -> str:
    parse_feature(feature)
    cost = feature.removeprefix("f_").removeprefix("mem_access_").removeprefix("sync_")
    return f"p_{cost} * {feature}" + " * f_thread_groups" * (feature == _BARRIER)
