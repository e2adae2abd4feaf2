"""The launches of twins.cu and units.cu."""

from dataclasses import dataclass, field
from pathlib import Path

import kernelcast

SOURCE = Path(__file__).with_name("twins.cu")
_ADVICE = {}
UNITS = SOURCE.with_name("units.cu")


@dataclass(frozen=True)
class Pair:
    kind: str
    kernel: str
    grid: str
    block: int = 256
    size: str = "1<<24"
    """Of each buffer."""
    n: str = "0"
    element: str = "f32"
    flawed: dict = field(default_factory=dict)
    fixed: dict = field(default_factory=dict)
    gpu: str = "rtx-3090"
    then: str | None = None
    """Words of the remedy for another cause of this kind, which the twin still has."""
    source: Path = SOURCE

    def advice(self, fixed):
        """Several tests ask for the same."""
        if (key := (repr(self), fixed)) not in _ADVICE:
            _ADVICE[key] = self._advice(fixed)
        return _ADVICE[key]

    def _advice(self, fixed):
        buffer = f"{self.element}[{self.size}]"
        launch = {"grid": self.grid, "block": self.block, "args": [buffer, buffer, self.n]}
        launch |= self.fixed if fixed else self.flawed
        kernel = f"{self.kernel}<{str(fixed).lower()}>"
        return kernelcast.advise(self.source, self.gpu, kernel=kernel, **launch)

    @property
    def line(self):
        lines = self.source.read_text().splitlines()
        return next(n for n, line in enumerate(lines, 1) if line.endswith(f"// {self.kernel}"))


_WORK = ["f32[1<<22]", "f32[1]"]
PAIRS = {
    "strided": Pair("uncoalesced", "strided", "1<<16", size="1<<28"),
    "columns": Pair("uncoalesced", "columns", "1024", size="1<<26", n="1<<18"),
    "transpose": Pair("bank_conflict", "transpose", "1<<14"),
    "capped": Pair("spill", "capped", "8*sms", flawed={"flags": ["-maxrregcount=32"]}),
    "indexed": Pair("spill", "indexed", "24*sms"),
    "branches": Pair("divergence", "branches", "24*sms"),
    "literals": Pair("stray_fp64", "literals", "1<<14"),
    "bytes": Pair(
        "narrow_access", "bytes", "1<<18", 256, "1<<26", "0", "u8", {}, {"grid": "1<<14"}
    ),
    "fields": Pair("narrow_access", "fields", "512"),
    "hoarded": Pair("low_occupancy", "small", "1<<17", 128, flawed={"shared_bytes": 48000}),
    "small": Pair("low_occupancy", "small", "1<<19", 32, fixed={"grid": "1<<16", "block": 256}),
    "rounds": Pair(
        "tail",
        "rounds",
        "sms+1",
        512,
        n="20000",
        fixed={"grid": "sms", "args": [*_WORK, "20000*(sms+1)//sms"]},
    ),
    "few": Pair(
        "tail", "rounds", "sms//4", 1024, n="20000", fixed={"grid": "sms//4*4", "block": 256}
    ),
    "chain": Pair("dependency_chain", "chain", "sms", 128),
    "serial": Pair("dependency_chain", "serial", "2*sms", 128, "1<<26", n="256*sms"),
    "banks": Pair("register_bank", "banks", "12*sms", n="1<<20"),
    "synced": Pair("barrier_wait", "synced", "4*sms", 1024),
    "total": Pair("atomic_contention", "total", "1<<14"),
    "aliased": Pair("reload", "aliased", "12*sms", n="512", then="into shared memory"),
    "unrolled": Pair("instruction_fetch", "unrolled", "4*sms"),
    "square": Pair("costly_maths", "square", "24*sms", n="64"),
    "powers": Pair("costly_maths", "powers", "24*sms", n="64"),
    "logarithm": Pair("costly_maths", "logarithm", "24*sms", n="64"),
    "quotient": Pair("costly_maths", "quotient", "24*sms", n="3"),
    "zero": Pair("costly_maths", "quotient", "24*sms"),
    "angle": Pair("costly_maths", "angle", "24*sms", n="100000"),
    "digits": Pair("costly_maths", "digits", "24*sms", n="7"),
    "lookup": Pair("divergent_constant", "lookup", "24*sms"),
    "swapped": Pair("compare_and_swap", "swapped", "12*sms"),
    "emulated": Pair("compare_and_swap", "emulated", "24*sms"),
    "fenced": Pair("needless_fence", "fenced", "2*sms", 128, n="256*sms"),
    "uncached": Pair("needless_fence", "uncached", "12*sms", n="256"),
    "field": Pair("partial_store", "field", "1<<14"),
    "passes": Pair("second_pass", "passes", "2048"),
    "uniform": Pair("uniform_load", "uniform", "48*sms"),
    "boxes": Pair(
        "narrow_box",
        "boxes",
        "1",
        32,
        flawed={"args": ["tensormap(f16[256,1024], box=[256,8])", 16]},
        fixed={"args": ["tensormap(f16[256,1024], box=[256,64])", 16]},
        gpu="h100-sxm",
        source=UNITS,
    ),
    "matrices": Pair(
        "tensor_cores", "matrices", "16,16", 256, "1<<22", "2048", gpu="h100-sxm", source=UNITS
    ),
}
