"""How many lookups Kernel Tuner's own strategies need to come within 5% of a cache's optimum."""

import argparse
import contextlib
import copy
import gzip
import io
import os
import random
import statistics
import tempfile
import time
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from kernel_tuner import tune_kernel, util
from kernel_tuner.interface import Options, strategy_map

CACHE = "timings/convolution.rtx-3090.cache.json.gz"
STRATEGIES = (
    *("random_sample", "genetic_algorithm", "diff_evo", "pso", "firefly_algorithm"),
    *("simulated_annealing", "dual_annealing", "basinhopping", "minimize"),
    *("mls", "greedy_mls", "ordered_greedy_mls", "greedy_ils"),
    *("hybrid_vndx", "adaptive_tabu_greywolf", "bayes_opt"),
)


@dataclass(frozen=True)
class Baseline:
    strategy: str
    lookups: tuple[int, ...]
    """For each seed that finished. A failure costs one, and a repeat costs nothing."""
    cpu_s: float
    """For each run, without reading the cache or building the space."""
    cut_short: str | None
    """Why some seeds did not finish."""

    @property
    def median(self) -> float:
        return statistics.median(self.lookups)

    @property
    def mean(self) -> float:
        return statistics.fmean(self.lookups)


class _Stop(BaseException):
    """Passes through the strategies, some of which catch every `Exception`."""


class _Trials:
    """Runs many strategies and seeds in one `tune_kernel`, which spares reading the cache again."""

    def __init__(self, strategies, seeds, target, most_cpu_s, max_fevals):
        self.strategies, self.seeds = strategies, seeds
        self.target, self.most_cpu_s = target, most_cpu_s
        self.max_fevals, self.baselines = max_fevals, []

    def tune(self, space, runner, options):
        self.baselines = [self._baseline(name, space, runner, options) for name in self.strategies]
        return []

    def _baseline(self, name, space, runner, options) -> Baseline:
        lookups, spent_s, why = [], 0.0, None
        try:
            tune = strategy_map[name].tune
            for seed in range(self.seeds):
                fresh = copy.deepcopy(space)  # strategies shuffle the neighbours that it remembers
                start = time.process_time()
                deadline = start + self.most_cpu_s - spent_s
                count = self._lookups(tune, seed, fresh, runner, options, deadline)
                if count is None:
                    why = f"over {self.most_cpu_s:g} s of CPU"
                    break
                lookups.append(count)
                spent_s += time.process_time() - start
        except Exception as error:
            why = f"{type(error).__name__}: {error}"
        return Baseline(name, tuple(lookups), spent_s / max(len(lookups), 1), why)

    def _lookups(self, tune, seed, space, runner, options, deadline) -> int | None:
        random.seed(seed)
        np.random.seed(seed)
        runner, options = copy.copy(runner), copy.copy(options)
        runner.visited_results, run = set(), runner.run
        options["max_fevals"] = planned = self.max_fevals or space.size

        def run_until_target(configs, options):
            results = []
            for config in configs:
                results += run([config], options)
                if results[-1] and _time(results[-1]) <= self.target:  # None past the budget
                    raise _Stop(len(runner.visited_results))
            if time.process_time() > deadline:
                raise _Stop(None)
            return results

        runner.run = run_until_target
        try:
            while time.process_time() < deadline:  # one that gives up is started again
                options["budget"] = util.TuningBudget(None, planned)
                options.strategy_options = Options(max_fevals=planned)  # some write to it
                with contextlib.suppress(util.StopCriterionReached):
                    tune(space, runner, options)
        except _Stop as stop:
            return stop.args[0]
        return None


def _time(result) -> float:
    value = result.get("time")
    return value if isinstance(value, float) and "__error__" not in result else float("inf")


def baselines(
    cache: Path,
    strategies: Iterable[str] = STRATEGIES,
    seeds: int = 20,
    within: float = 0.05,
    most_cpu_s: float = 20,
    max_fevals: int | None = None,
) -> list[Baseline]:
    """Each strategy with its default options, given at most `most_cpu_s` for all of its seeds.

    Some pace themselves by `max_fevals`, which is the size of the space by default.
    """
    content = cache.read_bytes()
    with tempfile.TemporaryDirectory() as folder:
        plain = Path(folder, "cache.json")
        plain.write_bytes(gzip.decompress(content) if cache.suffix == ".gz" else content)
        recorded = util.read_cache(str(plain), open_cache=False)
        rows, names = recorded["cache"], recorded["tune_params_keys"]
        target = min(map(_time, rows.values())) * (1 + within)
        trials = _Trials(tuple(strategies), seeds, target, most_cpu_s, max_fevals)

        def is_recorded(config):
            return ",".join(str(config[name]) for name in names) in rows

        with warnings.catch_warnings(), contextlib.redirect_stdout(io.StringIO()):
            warnings.simplefilter("ignore")
            tune_kernel(
                recorded["kernel_name"],
                f"__global__ void {recorded['kernel_name']}() {{}}",
                recorded["problem_size"],
                [],
                recorded["tune_params"],
                restrictions=is_recorded,
                strategy=trials,
                strategy_options={"max_fevals": len(rows)},
                cache=str(plain),
                simulation_mode=True,
                quiet=True,
            )
    return trials.baselines


def main() -> None:
    data = os.environ.get("KERNELCAST_DATA") or Path(__file__).resolve().parents[2] / "shared/data"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cache", nargs="?", type=Path, default=Path(data, CACHE))
    parser.add_argument("--strategy", action="append", choices=sorted(strategy_map))
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--most-cpu-s", type=float, default=20, help="for each strategy")
    parser.add_argument("--max-fevals", type=int, help="after which a strategy starts again")
    given = parser.parse_args()
    print(f"{'strategy':24}{'seeds':>6}{'median':>8}{'mean':>8}{'CPU s a run':>13}")
    chosen = given.strategy or STRATEGIES
    limits = {"most_cpu_s": given.most_cpu_s, "max_fevals": given.max_fevals}
    for each in baselines(given.cache, chosen, given.seeds, **limits):
        line = f"{each.strategy:24}{len(each.lookups):6}"
        if each.lookups:
            line += f"{each.median:8.1f}{each.mean:8.1f}{each.cpu_s:13.2f}"
        print(line + (f"  cut short: {each.cut_short}" if each.cut_short else ""))


if __name__ == "__main__":
    main()
