"""The launches of twins.cu."""

from dataclasses import dataclass, field
from pathlib import Path

import kernelcast

SOURCE = Path(__file__).with_name("twins.cu")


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

    def advice(self, gpu, fixed, **options):
        buffer = f"{self.element}[{self.size}]"
        launch = {"grid": self.grid, "block": self.block, "args": [buffer, buffer, self.n]}
        launch |= self.fixed if fixed else self.flawed
        kernel = f"{self.kernel}<{str(fixed).lower()}>"
        return kernelcast.advise(SOURCE, gpu, kernel=kernel, **launch, **options)

    @property
    def line(self):
        lines = SOURCE.read_text().splitlines()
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
    "aliased": Pair("reload", "aliased", "12*sms", n="512"),
    "unrolled": Pair("instruction_fetch", "unrolled", "4*sms"),
}
