"""The faults that a profile shows, each with the work that fixing it would remove."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from kernelcast.gpus import Gpu
from kernelcast.profiles import ProfiledKernel
from kernelcast.profiles.analysis.load import CORE, Busy, limiter_of
from kernelcast.timing.baselines.peaks import SECTOR_BYTES, dram_bytes, known_sum, thread_operations

_GOOD = 0.9
"""An efficiency above this is not reported."""
_LOW_OCCUPANCY = 0.5
_MUCH_REUSE = 4


@dataclass(frozen=True)
class Cause:
    kind: str
    component: str
    text: str
    kept: Mapping[str, float] = field(default_factory=dict)
    """The share of each component's busy time that the fix would leave."""
    same_energy: tuple[str, ...] = ()
    """Components that would do the same work in that shorter time."""
    overlap: float | None = None
    """Where no work is removed: how many times more of it would run at once."""


def causes(kernel: ProfiledKernel, busy: Busy, gpu: Gpu | None) -> Iterator[Cause]:
    for check in (_uncoalesced, _bank_conflict, _spill, _reload, _divergence, _stray_fp64, _idle):
        if cause := check(kernel, busy, gpu):
            yield cause


def _coalescing(kernel: ProfiledKernel) -> float | None:
    """Of loads and stores together; they weigh the same where their sectors are not counted."""
    counts, quality = kernel.counts, kernel.quality
    sectors = counts.global_load_sectors, counts.global_store_sectors
    weights = [1 if None in sectors else count or 0 for count in sectors]
    pairs = zip((quality.load_efficiency, quality.store_efficiency), weights, strict=True)
    known = [(min(1.0, share), weight) for share, weight in pairs if share and weight]
    return sum(s * w for s, w in known) / sum(w for _, w in known) if known else None


def _reaching(kernel: ProfiledKernel) -> dict[str, float]:
    """The bytes that each level moves for a byte asked of L1."""
    counts, quality, reaching = kernel.counts, kernel.quality, {"l1": 1.0}
    if quality.l1_hit_rate is not None:
        reaching["l2"] = 1 - quality.l1_hit_rate
        if quality.l2_hit_rate is not None:
            reaching["dram"] = reaching["l2"] * (1 - quality.l2_hit_rate)
    loads, stores = counts.global_load_sectors, counts.global_store_sectors
    if loads is not None and stores is not None and loads + stores:
        asked = SECTOR_BYTES * (loads + stores + (counts.local_sectors or 0))
        moved = {"l2": counts.l2_bytes, "dram": dram_bytes(counts)}
        reaching |= {level: count / asked for level, count in moved.items() if count is not None}
    return reaching


def _through_l1(kept: float, busy: Busy) -> float:
    """What is left of L1's time, of which shared memory's part stays."""
    shared = min(1.0, busy.get("shared", 0.0) / busy["l1"]) if busy.get("l1") else 0.0
    return shared + (1 - shared) * kept


def _uncoalesced(kernel: ProfiledKernel, busy: Busy, gpu: Gpu | None) -> Cause | None:
    if (efficiency := _coalescing(kernel)) is None or efficiency >= _GOOD:
        return None
    # A level behind a cache that already absorbs the waste has nothing to gain.
    kept = {level: efficiency / max(efficiency, n) for level, n in _reaching(kernel).items()}
    kept["l1"] = _through_l1(efficiency, busy)
    ways = {"loads": kernel.quality.load_efficiency, "stores": kernel.quality.store_efficiency}
    poor = " and ".join(way for way, share in ways.items() if share and share < _GOOD)
    text = (
        f"Global {poor} are not coalesced: {efficiency:.0%} of the bytes moved are used. "
        "Let neighbouring threads touch neighbouring addresses."
    )
    relieved = max(kept, key=lambda level: busy.get(level, 0.0) * (1 - kept[level]))
    return Cause("uncoalesced", relieved, text, kept)


def _bank_conflict(kernel: ProfiledKernel, busy: Busy, gpu: Gpu | None) -> Cause | None:
    counts, extra = kernel.counts, kernel.quality.shared_conflict_wavefronts
    if not extra:
        return None
    remedy = "Pad the rows of the array, or swizzle its indices."
    total = known_sum(counts.shared_load_wavefronts, counts.shared_store_wavefronts)
    if total is None or total <= extra:
        text = f"Bank conflicts add {extra:,.0f} shared-memory wavefronts. {remedy}"
        return Cause("bank_conflict", "shared", text)
    if (wasted := extra / total) <= 1 - _GOOD:
        return None
    text = f"Bank conflicts cause {wasted:.0%} of the shared-memory wavefronts. {remedy}"
    kept = {"shared": 1 - wasted}
    if "shared" in busy:
        kept["l1"] = 1 - wasted * _through_l1(0.0, busy)
    return Cause("bank_conflict", "shared", text, kept, same_energy=("l1",))


def _spill(kernel: ProfiledKernel, busy: Busy, gpu: Gpu | None) -> Cause | None:
    counts = kernel.counts
    if not (local := counts.local_sectors):
        return None
    remedy = "Hold fewer values at once, allow more registers, or index arrays by constants."
    if (others := known_sum(counts.global_load_sectors, counts.global_store_sectors)) is None:
        return Cause("spill", "l1", f"Local memory takes {local:,} sectors. {remedy}")
    if (share := local / (local + others)) < 0.01:
        return None
    text = f"Spills and local arrays are {share:.0%} of the sectors asked of L1. {remedy}"
    return Cause("spill", "l1", text, {"l1": _through_l1(1 - share, busy)})


def _reload(kernel: ProfiledKernel, busy: Busy, gpu: Gpu | None) -> Cause | None:
    level, reaching = limiter_of(busy), _reaching(kernel).get("dram")
    may_be_shared = level == "l1" and kernel.shared_bytes and "shared" not in busy
    if level not in ("l1", "l2") or may_be_shared or not reaching:
        return None
    if (reuse := (_coalescing(kernel) or 1.0) / reaching) < _MUCH_REUSE:
        return None
    text = (
        f"The caches serve each byte from DRAM {reuse:,.0f} times. Keep tiles in registers or "
        "shared memory; the saving is for half as many loads."
    )
    return Cause("reload", level, text, {"l1": _through_l1(0.5, busy), "l2": 0.5})


def _divergence(kernel: ProfiledKernel, busy: Busy, gpu: Gpu | None) -> Cause | None:
    if not (lanes := kernel.quality.active_lanes) or lanes >= _GOOD:
        return None
    text = (
        f"Only {lanes:.0%} of a warp's lanes are active. Give the threads of a warp the same "
        "path, and blocks a whole number of warps."
    )
    units = tuple(name for name in CORE if name not in ("issue", "tensor"))
    return Cause("divergence", "issue", text, dict.fromkeys(("issue", *units), lanes), units)


def _stray_fp64(kernel: ProfiledKernel, busy: Busy, gpu: Gpu | None) -> Cause | None:
    slowness = gpu.rates.fp32 / gpu.rates.fp64 if gpu and gpu.rates.fp64 else None
    double: float | None = thread_operations("fp64", kernel.counts)
    single: float | None = thread_operations("fp32", kernel.counts)
    if (double is None or single is None) and slowness:
        double, single = busy.get("fp64", 0.0) / slowness, busy.get("fp32")
    # A kernel that computes mostly in FP64 means to.
    if not double or not single or double > single or busy.get("fp64", 1.0) < 0.01:
        return None
    text = (
        f"{double / (double + single):.1%} of the floating-point operations are FP64. Look for "
        "literals such as 0.5 in place of 0.5f, and for sqrt in place of sqrtf."
    )
    return Cause("stray_fp64", "fp64", text, {"fp64": 0.0, "fp32": 1 + double / single})


def _idle(kernel: ProfiledKernel, busy: Busy, gpu: Gpu | None) -> Cause | None:
    limiter, occupancy = limiter_of(busy), kernel.quality.achieved_occupancy
    if limiter not in ("latency", None):
        return None
    blocks = kernel.grid[0] * kernel.grid[1] * kernel.grid[2] if kernel.grid else None
    if gpu and blocks and blocks < _GOOD * gpu.sms:
        text = f"The grid fills {blocks} of {gpu.sms} SMs. Split the work into more blocks."
        return Cause("tail", "latency", text, overlap=gpu.sms / blocks if limiter else None)
    if not occupancy or occupancy >= _LOW_OCCUPANCY:
        return None
    text = (
        f"Occupancy is {occupancy:.0%}, so few warps hide each other's waits. Use fewer registers, "
        "less shared memory or more blocks; the saving is for twice the warps."
    )
    return Cause("low_occupancy", "latency", text, overlap=2.0 if limiter else None)
