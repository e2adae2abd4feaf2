"""The time to evaluate a fitted model at a new size. The target is 100 us, at any size.

python benchmarks/symbolic_speed.py
"""

import time
from pathlib import Path

from symbolic_recovery import FORMS, recover

from kernelcast.symbolic import load_case

MATMUL = Path(__file__).parents[1] / "examples" / "symbolic" / "matmul.py"
CALLS, ROUNDS = 200, 15


def microseconds(function, n):
    """The processor time of a call, in the median round. No size is asked for twice."""
    rounds = []
    for turn in range(ROUNDS):
        sizes = [{"n": n + 16 * (turn * CALLS + call)} for call in range(CALLS)]
        start = time.process_time()
        for each in sizes:
            function(each)
        rounds.append(1e6 * (time.process_time() - start) / CALLS)
    return sorted(rounds)[ROUNDS // 2]


def main():
    kernel = load_case(f"{MATMUL}::prefetch").kernel
    for form in FORMS:
        fitted, _ = recover(form, seed=0)
        start = time.process_time()
        bound = fitted.bind(kernel)
        print(f"{form}: binding, with any counting, {time.process_time() - start:.3f} s")
        for n in (1 << 8, 1 << 18, 1 << 28):
            whole = microseconds(lambda sizes, fitted=fitted: fitted.predict(kernel, sizes), n)
            print(f"  from n={n:,}: bound {microseconds(bound, n):.1f} us, predict {whole:.1f} us")


if __name__ == "__main__":
    main()
