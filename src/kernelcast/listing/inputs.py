"""From a file, with or without a launch, to an annotated listing."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from kernelcast.errors import KernelcastError
from kernelcast.forecaster.forecaster import Forecaster, costliest_note
from kernelcast.gpus import Gpu, load_gpu, shipped_gpus
from kernelcast.listing.annotation import Annotation, annotate_code, annotate_setting
from kernelcast.listing.inspection import DEFAULT_GPU, card_for
from kernelcast.sass import parse_kernel
from kernelcast.sass.costs import timing_of
from kernelcast.sass.saved_listing import SavedListing, is_listing, read_listings
from kernelcast.support.tables import read_text
from kernelcast.timing.memory.l2 import l2_traffic
from kernelcast.timing.memory.placement import place
from kernelcast.timing.sm.simulation import simulate
from kernelcast.toolchain.names import demangle, select
from kernelcast.toolchain.source import read_file
from kernelcast.toolchain.targets import Target
from kernelcast.workload.inputs import Input, LaunchKeywords, read_workload
from kernelcast.workload.launches import Launches
from kernelcast.workload.notation import GivenArgument, Shape
from kernelcast.workload.record import Workload

_BINARIES = (b"\x7fELF", b"!<ar", b"\x50\xed\x55\xba")


def annotate(
    file: Input,
    gpu: str | Path | Gpu | None = None,
    grid: Shape | None = None,
    block: Shape | None = None,
    args: Iterable[GivenArgument] = (),
    **options: Unpack[LaunchKeywords],
) -> Annotation:
    """A kernel's source and SASS, with what each instruction costs.

    With a `grid` the launch is simulated, and the other arguments are those of `predict`. Without
    one the figures are for a loop iteration, and `file` may also be a listing saved from `nvdisasm`
    or `cuobjdump -sass`. With no `gpu`, the card is an A100 or a shipped card that suits the file.
    Of a launch file, the costliest launch is shown unless `kernel` picks another.
    """
    workload = read_workload(file, grid, block, args, **options)
    card = None if gpu is None else load_gpu(gpu)
    if card:
        timing_of(card)
    if workload.is_one_cuda_launch and (unlaunched := _without_launch(workload, card)):
        return unlaunched
    breakdown = Forecaster(workload).breakdown(card or card_for(workload))
    setting = breakdown.parts[0].setting
    placement = place(setting.trace)
    stalls = simulate(setting, placement, l2_traffic(setting, placement)).stalls
    assert stalls is not None
    annotation = annotate_setting(setting, stalls)
    return replace(annotation, notes=(*costliest_note(breakdown), *annotation.notes))


def _without_launch(workload: Workload, card: Gpu | None) -> Annotation | None:
    """None if the workload says how its kernel is launched."""
    entry, path = workload.kernels[0], workload.path
    launched = entry.grid is not None or entry.block is not None or entry.args
    if text := _listing_text(path):
        if launched:
            raise KernelcastError(
                f"{path} is a listing, which lacks what a launch needs; "
                "leave out --grid, --block and --arg, or name the source or the cubin"
            )
        listing, card = _chosen(read_listings(text, str(path)), card, path)
        symbol = select(listing.kernels, entry.kernel, str(path))
        code = listing.code(symbol)
        return annotate_code(demangle(symbol).name, code, card, listing.encoded, path.parent)
    if launched:
        return None
    card = card or card_for(workload)
    binary = Launches(workload, card.sms).binary(0, card.arch)
    return annotate_code(
        binary.name, parse_kernel(binary).code, card, folder=path.parent, cubin=binary.cubin
    )


def _listing_text(path: Path) -> str | None:
    if not path.is_file() or read_file(path, 4) in _BINARIES:
        return None
    try:
        text = read_text(path)
    except KernelcastError:
        return None
    return text if is_listing(text) else None


def _chosen(listings: list[SavedListing], card: Gpu | None, path: Path) -> tuple[SavedListing, Gpu]:
    """The listing that suits the card best, and the card if none was named."""
    shipped = sorted(
        (each for each in shipped_gpus() if each.timing),
        key=lambda each: (each.id != DEFAULT_GPU, Target.parse(each.arch), not each.validated),
    )
    exact = [gpu for gpu in shipped if any(str(each.target) == gpu.arch for each in listings)]
    for gpu in [card] if card else [*exact, *shipped]:
        own = Target.parse(gpu.arch)
        if able := [each for each in listings if each.target is None or each.target.runs_on(own)]:
            return max(able, key=lambda each: each.target or Target(0)), gpu
    held = ", ".join(str(each.target) for each in listings)
    raise KernelcastError(
        f"{path} holds code for {held}, which {card.name if card else 'no shipped card'} "
        f"{'cannot' if card else 'can'} run; give --gpu a card of that architecture"
    )
