"""Times the HTML report of a kernel of 50,000 instructions: writing it, and opening it.

Run it as `python benchmarks/report_size.py`. It needs Chromium.
"""

import sys
import tempfile
import time
from pathlib import Path

import kernelcast
from kernelcast.advice.report import report_html

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
import browser

LINES = 12_500
PTX = """.version 7.8
.target sm_86
.address_size 64
.file 1 "SOURCE"
.visible .entry long_kernel(.param .u64 x) {
.reg .f32 %f<4>; .reg .u64 %x; .reg .pred %p;
ld.param.u64 %x, [x];
ld.global.v4.f32 {%f0, %f1, %f2, %f3}, [%x];
STEPS
DONE: st.global.v4.f32 [%x], {%f0, %f1, %f2, %f3};
ret;
}
"""
TIMES = """
const start = performance.now();
chooseInstruction(sass.length - 40);
document.body.offsetHeight;
return [start, performance.now() - start, sass.length, all(".row").length];
"""


def write_kernel(folder: Path) -> Path:
    """PTX with line information, since so long a kernel takes minutes to compile from source."""
    source, ptx = folder / "long.cu", folder / "long.ptx"
    source.write_text("".join(f"step(a, b, c, d, {line});\n" for line in range(LINES)))
    steps = []
    for line in range(LINES):
        steps.append(f".loc 1 {line + 1} 1")
        steps += (f"fma.rn.f32 %f{n}, %f{n}, %f{(n + 1) % 4}, {line + 1}.5;" for n in range(4))
        if line % 50 == 49:
            steps.append("setp.eq.f32 %p, %f0, 7.25; @%p bra DONE;")
    ptx.write_text(PTX.replace("SOURCE", str(source)).replace("STEPS", "\n".join(steps)))
    return ptx


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = write_kernel(Path(folder))
        advice = kernelcast.advise(path, "rtx-3090", 164, 128, ["f32[4]"])
        start = time.perf_counter()
        page = report_html(advice)
        written_s = time.perf_counter() - start
    load_ms, jump_ms, instructions, rows = browser.ask(page, TIMES)
    print(f"{instructions:,} instructions: {len(page) / 1e6:.1f} MB, written in {written_s:.1f} s")
    print(f"loaded in {load_ms:.0f} ms with {rows} rows drawn; a jump takes {jump_ms:.0f} ms")


if __name__ == "__main__":
    main()
