"""What is tuned, a T1 problem or a launch with parameters, and each configuration's candidate."""

import itertools
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from kernelcast.errors import KernelcastError
from kernelcast.gpus import Gpu, adjusted
from kernelcast.launch import CacheState
from kernelcast.toolchain import BuildOptions
from kernelcast.toolchain.flags import sort_flags
from kernelcast.toolchain.includes import scan_includes
from kernelcast.toolchain.source import Source, decode, read_file, without_comments
from kernelcast.toolchain.triton import split_kernel_path
from kernelcast.tuning.problem import MOST_VALUES, Config, Problem, Setting, TuningParameter
from kernelcast.tuning.worker import Candidate, WholeCandidate
from kernelcast.workload.launches import Launches
from kernelcast.workload.record import Workload

CARD_SETTINGS = {
    "core_mhz": "core_mhz",
    "nvml_gr_clock": "core_mhz",
    "mem_mhz": "mem_mhz",
    "nvml_mem_clock": "mem_mhz",
    "power_limit": "power_limit_w",
    "power_limit_w": "power_limit_w",
    "nvml_pwr_limit": "power_limit_w",
}
"""Parameters that set the card, under our names and Kernel Tuner's."""


@dataclass(frozen=True)
class TuningSubject:
    name: str
    source: Path
    inputs: tuple[Path, ...]
    complete: bool
    """Whether `inputs` is sure to hold all that a build reads, so that results may be reused."""
    parameters: tuple[TuningParameter, ...]
    conditions: tuple[str, ...]
    candidate: Callable[[Config], Candidate | WholeCandidate]


def of_problem(
    problem: Problem,
    gpu: Gpu,
    params: Mapping[str, Iterable[Setting]],
    extra: BuildOptions,
    cache: CacheState,
) -> TuningSubject:
    """`params` replace the values of the problem's parameters, or add to them."""
    own = {parameter.name: parameter for parameter in problem.parameters}
    parameters = own | {p.name: p for p in _parameters(params)}
    added = {name for name in parameters if name not in own and name in CARD_SETTINGS}
    problem = replace(problem, parameters=tuple(p for n, p in parameters.items() if n not in added))

    def candidate(config: Config) -> Candidate:
        kernels = {name: value for name, value in config.items() if name not in added}
        base = problem.build_options(kernels, extra.cuda)
        options = BuildOptions(
            {**extra.defines, **base.defines},
            (*base.include_dirs, *extra.include_dirs),
            (*base.flags, *extra.flags),
            extra.cuda,
        )
        launch = replace(problem.launch(kernels), cache=cache)
        return Candidate(config, _card(gpu, config), problem.kernel_name(kernels), options, launch)

    if problem.language.lower() != "cuda":
        problem.build_options({})  # it says why
    folders, flags = (*problem.include_dirs, *extra.include_dirs), (*problem.flags, *extra.flags)
    texts, complete = _sources(problem.source, BuildOptions(extra.defines, folders, flags))
    every = tuple(parameters.values())
    return TuningSubject(
        problem.kernel, problem.source, tuple(texts), complete, every, problem.conditions, candidate
    )


def of_workload(
    workload: Workload, gpu: Gpu, params: Mapping[str, Iterable[Setting]]
) -> TuningSubject:
    """A parameter that the source mentions is a macro, unless `--kernel` or `--set` has it."""
    if not (parameters := _parameters(params)):
        raise KernelcastError(
            "there is nothing to tune; give a T1 problem, or parameters as in --param TILE=16,32"
        )
    entry = workload.kernels[0] if workload.is_one_cuda_launch else None
    path = split_kernel_path(workload.path)[0].absolute()
    texts, complete = _sources(path, entry.options) if entry else ({path: ""}, False)
    words = set(re.findall(r"\w+", " ".join(map(without_comments, texts.values()))))
    kernel = (entry and entry.kernel) or ""
    in_template = set(re.findall(r"\w+", kernel.partition("<")[2]))
    plain = {*in_template, *workload.defaults, *workload.variables}
    names = [p.name for p in parameters if p.name not in CARD_SETTINGS]
    macros = {n for n in names if (not entry or n in words) and n not in plain}
    macros |= set(names) & workload.macros
    said = repr((workload.defaults, workload.variables))
    if entry:
        said += repr((entry.grid, entry.block, entry.args, kernel))
        said += repr((entry.shared, entry.cluster, entry.defines))
    if unused := [n for n in names if n not in macros and n not in re.findall(r"\w+", said)]:
        raise KernelcastError(
            f"the parameter {unused[0]} is in neither the source nor the launch; check its spelling"
        )
    for name in set(names) & in_template:  # `gemm<BM,8>` for `gemm<{BM},8>`
        kernel = re.sub(rf"(?<=[<,])\s*{name}\s*(?=[,>])", f"{{{name}}}", kernel)

    def candidate(config: Config) -> Candidate | WholeCandidate:
        defines = {name: config[name] for name in names if name in macros}
        values = {name: config[name] for name in names if name not in macros}
        entries = {
            index: replace(
                each, kernel=kernel or each.kernel, defines={**defines, **each.defines} | defines
            )
            for index, each in workload.kernels.items()
        }
        variables = {**values, **workload.variables} | values
        chosen = replace(workload.with_entries(entries), variables=variables)
        card = _card(gpu, config)
        if not entry:
            placed = {n: replace(e, file=e.file.absolute()) for n, e in entries.items()}
            return WholeCandidate(config, card, chosen.with_entries(placed))
        launches = Launches(chosen, card.sms)
        launch = launches.launch(0)
        return Candidate(config, card, launches.kernel_name(0), entries[0].options, launch)

    name = (None if workload.stored else workload.kernels[0].kernel) or workload.path.name
    return TuningSubject(name, workload.path, tuple(texts), complete, parameters, (), candidate)


def _parameters(params: Mapping[str, Iterable[Setting]]) -> tuple[TuningParameter, ...]:
    found = []
    for name, given in params.items():
        several = isinstance(given, Iterable) and not isinstance(given, str)
        listed = list(itertools.islice(given, MOST_VALUES + 1)) if several else [given]
        if len(listed) > MOST_VALUES:
            raise KernelcastError(
                f"the parameter {name} has over {MOST_VALUES:,} values; take a larger step"
            )
        values = tuple(dict.fromkeys(_setting(name, value) for value in listed))
        if not name.isidentifier() or not values:
            raise KernelcastError(
                f"the parameter '{name}' needs a plain name and at least one value"
            )
        found.append(TuningParameter(name, values))
    return tuple(found)


def _setting(name: str, given: Any) -> Setting:
    value = given.item() if getattr(given, "shape", None) == () else given
    if isinstance(value, str) or (isinstance(value, int | float) and abs(value) < 1e300):
        return value
    raise KernelcastError(
        f"the parameter {name} takes finite numbers, truth values and texts, "
        f"but one of its values is {'too large' if isinstance(value, int) else repr(value):.60}"
    )


def _card(gpu: Gpu, config: Config) -> Gpu:
    chosen: dict[str, Any] = {CARD_SETTINGS[n]: v for n, v in config.items() if n in CARD_SETTINGS}
    if texts := [value for value in chosen.values() if isinstance(value, str)]:
        raise KernelcastError(f"a clock or a power limit must be a number, not '{texts[0]}'")
    return adjusted(gpu, **chosen)


def _sources(file: Path, options: BuildOptions) -> tuple[dict[Path, str], bool]:
    """The file and the user's headers, each with its text."""
    source = Source(file.absolute(), decode(read_file(file)))
    includes = scan_includes(source, sort_flags(options), ())
    every: Sequence[Source] = [source, *(header.source for header in includes.headers)]
    return {each.path.absolute(): each.text for each in every}, includes.complete
