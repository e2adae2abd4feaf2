"""The roofline and the power model, applied to a loopy kernel's counts."""

from dataclasses import dataclass

from kernelcast.counts import Counts
from kernelcast.gpus import Gpu, load_gpu
from kernelcast.power.model import draw
from kernelcast.timing.baselines.roofline import roofline


@dataclass(frozen=True)
class CardEstimate:
    gpu: str
    time_s: float
    """With the cost of the launch."""
    limiter: str
    power_w: float | None
    energy_j: float | None
    assumptions: tuple[str, ...]


def estimate_on_card(counts: Counts, gpu: Gpu | str) -> CardEstimate:
    """For what `SymbolicCounts.to_counts` gives. It needs no calibration, and is a best case."""
    card = load_gpu(gpu)
    roof = roofline(counts, card)
    time_s = roof.time_s + card.launch_s
    notes = list(roof.assumptions)
    if (drawn := draw(counts, time_s, card)) is None:
        return CardEstimate(card.name, time_s, roof.limiter, None, None, tuple(notes))
    if drawn.unknown:
        notes.append(f"the power leaves out what is not counted: {', '.join(drawn.unknown)}")
    notes.append("the power is that of the card's usual clock, with no power limit")
    return CardEstimate(card.name, time_s, roof.limiter, drawn.power_w, drawn.energy_j, (*notes,))
