"""Asks for advice and a patch on the costliest kernel of each launch file, and counts the outcomes.

It fails if the advisor crashes, or gives an all-clear to a kernel at over twice its floor.
"""

import argparse
import functools
import statistics
import sys
import time
import traceback
from collections import Counter
from pathlib import Path

import kernelcast
from kernelcast.advice.view import advice_text, verdict
from kernelcast.forecaster.forecaster import Forecaster
from kernelcast.support.executor import run_tasks

FAR = 2
ALL_CLEAR = "No known change"


def advised(options, path: Path) -> dict:
    gpu, start = kernelcast.load_gpu(options.gpu), time.perf_counter()
    try:
        name = Forecaster(path).breakdown(gpu).parts[0].name
        advice = kernelcast.advise(
            path, gpu, kernel=name, cache="cold", flags=options.flag, patch=not options.no_patch
        )
    except Exception:
        return {"crash": traceback.format_exc()}
    return {
        "ratio": advice.floor.ratio,
        "clear": verdict(advice).startswith(ALL_CLEAR),
        "first": advice.findings[0].kind if advice.findings else "none",
        "promised": advice.findings[0].saves_s / advice.forecast.time_s if advice.findings else 0,
        "patch": advice.patch,
        "text": "\n".join(advice_text(advice)),
        "seconds": time.perf_counter() - start,
    }


def gain_of(patch) -> float:
    return 1 - patch.after_s / patch.before_s


def summary(results: list[dict]) -> bool:
    done = [each for each in results if "crash" not in each]
    far = [each for each in done if each["ratio"] > FAR]
    false = sum(each["clear"] for each in far)
    print(f"{len(results)} kernels, {len(results) - len(done)} crashes")
    print(f"{len(far)} take over twice their floor, and {false} of those get an all-clear")
    print(f"{sum(each['clear'] for each in done)} get an all-clear in all")
    print("First findings:", dict(Counter(each["first"] for each in done).most_common()))
    patches = [each["patch"] for each in done if each["patch"]]
    if gains := sorted(gain_of(each) for each in patches if each.changes):
        print(
            f"{len(gains)} get a patch, which saves {statistics.median(gains):.0%} at the median "
            f"({gains[0]:.0%} to {gains[-1]:.0%}):",
            dict(Counter(change.kind for each in patches for change in each.changes)),
        )
    print(f"{sum(bool(each.obstacle) for each in patches)} could not be tried for one")
    print(f"The median took {statistics.median(each['seconds'] for each in done):.1f} s")
    return len(done) == len(results) and not false


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+", help="captures of builds with -lineinfo")
    parser.add_argument("--gpu", default="a100-sxm4-40gb")
    parser.add_argument("--flag", action="append", default=[], help="for building them again")
    parser.add_argument("--no-patch", action="store_true")
    parser.add_argument("--verbose", action="store_true", help="print all the advice")
    parser.add_argument("--jobs", type=int)
    options, results = parser.parse_args(), []
    for index, found in run_tasks(functools.partial(advised, options), options.files, options.jobs):
        results.append(found)
        if "crash" in found:
            print(options.files[index].stem, found["crash"], flush=True)
            continue
        line = f"{options.files[index].stem:<32} {found['ratio']:>7.2f}  {found['first']} "
        line += f"{found['promised']:.0%}, {found['seconds']:.0f} s"
        if patch := found["patch"]:
            kinds = ", ".join(change.kind for change in patch.changes)
            line += f"; {patch.obstacle or f'patch {gain_of(patch):.0%} {kinds}'}"
        print(line, *[found["text"], patch and patch.diff] * options.verbose, sep="\n", flush=True)
    return 0 if summary(results) else 1


if __name__ == "__main__":
    sys.exit(main())
