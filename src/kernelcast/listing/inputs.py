"""From a file, with or without a launch, to an annotated listing."""

from collections.abc import Iterable
from pathlib import Path
from typing import Unpack

from kernelcast.errors import KernelcastError
from kernelcast.forecaster.configs import rank_variants
from kernelcast.forecaster.prediction import BuildAndLaunch, build_options, resolve
from kernelcast.forecaster.stages import prepare
from kernelcast.gpus import Gpu, load_gpu, shipped_gpus
from kernelcast.launch_files import is_launch_file
from kernelcast.listing.annotation import Annotation, annotate_code, annotate_setting
from kernelcast.listing.inspection import DEFAULT_GPU, card_for
from kernelcast.sass import parse_kernel
from kernelcast.sass.costs import timing_of
from kernelcast.sass.saved_listing import SavedListing, is_listing, read_listings
from kernelcast.support.tables import read_text
from kernelcast.timing.memory.l2 import l2_traffic
from kernelcast.timing.memory.placement import place
from kernelcast.timing.sm.simulation import simulate
from kernelcast.toolchain import build
from kernelcast.toolchain.names import demangle, select
from kernelcast.toolchain.source import read_file
from kernelcast.toolchain.targets import Target
from kernelcast.workload import notation
from kernelcast.workload.notation import GivenArgument, Shape
from kernelcast.workload.triton_launch import TritonRequest, Variant, is_triton_input

_BINARIES = (b"\x7fELF", b"!<ar", b"\x50\xed\x55\xba")


def annotate(
    file: str | Path,
    gpu: str | Path | Gpu | None = None,
    grid: Shape | None = None,
    block: Shape | None = None,
    args: Iterable[GivenArgument] = (),
    **options: Unpack[BuildAndLaunch],
) -> Annotation:
    """A kernel's source and SASS, with what each instruction costs.

    With a `grid` the launch is simulated, and the other arguments are those of `predict`. Without
    one the figures are for a loop iteration, and `file` may also be a listing saved from `nvdisasm`
    or `cuobjdump -sass`. With no `gpu`, the card is an A100 or a shipped card that suits the file.
    """
    path, card = Path(file), None if gpu is None else load_gpu(gpu)
    if is_launch_file(file):
        raise KernelcastError(f"{file} is a launch file; annotate the file of one of its kernels")
    if card:
        timing_of(card)
    triton = is_triton_input(file)
    static = grid is None and block is None and not (args := _listed(args)) and not triton
    if not triton and (text := _listing_text(path)):
        if not static:
            raise KernelcastError(
                f"{file} is a listing, which lacks what a launch needs; "
                "leave out --grid, --block and --arg, or name the source or the cubin"
            )
        listing, card = _chosen(read_listings(text, str(path)), card, path)
        symbol = select(listing.kernels, options.get("kernel"), str(path))
        code = listing.code(symbol)
        return annotate_code(demangle(symbol).name, code, card, listing.encoded, path.parent)
    card = card or (load_gpu(DEFAULT_GPU) if triton else card_for(path))
    if static:
        given = options.get("defines") or {}, options.get("variables") or {}
        names, kernel = notation.known_names(*given, card.sms), options.get("kernel")
        wanted = kernel and notation.kernel_name(kernel, names)
        binary = build(path, card.arch, wanted, build_options(options))
        return annotate_code(binary.name, parse_kernel(binary).code, card, folder=path.parent)
    variant = resolve(file, card, grid, block, args, options)
    if isinstance(variant, TritonRequest):
        variant = _fastest(variant, card)
    assert isinstance(variant, Variant)
    setting = prepare(variant.binary, variant.launch, card)
    placement = place(setting.trace)
    stalls = simulate(setting, placement, l2_traffic(setting, placement)).stalls
    assert stalls is not None
    return annotate_setting(setting, stalls)


def _listed(args: Iterable[GivenArgument]) -> Iterable[GivenArgument]:
    """A string stays one, for `resolve` to refuse."""
    return args if isinstance(args, str) else list(args)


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


def _fastest(request: TritonRequest, card: Gpu) -> Variant:
    config = rank_variants(request, card, "sim").ranked[0].config
    variants = request.variants(card.arch, card.sms)
    return next(each for each in variants if isinstance(each, Variant) and each.config == config)
