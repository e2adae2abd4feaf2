"""What a loopy kernel does, as formulas of its sizes."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from kernelcast.counts import Counts
from kernelcast.errors import KernelcastError
from kernelcast.symbolic.descriptions import describe, html_table
from kernelcast.symbolic.entries import CountEntry, Footprint
from kernelcast.symbolic.evaluation import EvaluationSource, SizeSpace, selected
from kernelcast.symbolic.extra import require_loopy
from kernelcast.symbolic.features import parse_feature
from kernelcast.symbolic.polynomials import ZERO, Polynomial
from kernelcast.symbolic.records import LoopyKernel

Evaluator = Callable[[Mapping[str, int]], Sequence[float]]

_WARP = 32
_PRECISIONS = {"float16": "fp16", "float32": "fp32", "float64": "fp64"}
_SPECIAL = ("div", "sqrt", "rsqrt", "exp", "log", "sin", "cos", "tan", "tanh", "pow", "func")


@dataclass(frozen=True, repr=False, eq=False)
class SymbolicCounts:
    name: str
    entries: tuple[CountEntry, ...]
    footprints: tuple[Footprint, ...]
    subgroup_size: int
    _space: SizeSpace
    _evaluators: dict[tuple[str, ...], Evaluator] = field(default_factory=dict, init=False)

    @property
    def parameters(self) -> tuple[str, ...]:
        """The names of the sizes, sorted."""
        return self._space.parameters

    @property
    def tags(self) -> tuple[str, ...]:
        """The tags on the kernel's accesses, sorted."""
        return tuple(sorted({tag for entry in self.entries for tag in entry.tags}))

    def value(self, feature: str, sizes: Mapping[str, int]) -> float:
        """The sum of the counts that the feature selects: 0 if there are none."""
        return self.evaluator([feature])(sizes)[0]

    def evaluator(self, features: Iterable[str]) -> Evaluator:
        """A function from sizes to the features' values. Its cost does not grow with the sizes."""
        names = tuple(features)
        if names not in self._evaluators:
            program = EvaluationSource(self._space)
            results = [program.feature(self.entries, parse_feature(name)) for name in names]
            self._evaluators[names] = program.compile(results)
        return self._evaluators[names]

    def is_exact(self, feature: str) -> bool:
        """False if it holds an upper bound, or filters on a stride or ratio that is not known."""
        parsed = parse_feature(feature)
        for entry in self.entries:
            known = tuple(c for c in parsed.constraints if entry.quantity(c.quantity) is not None)
            if selected([entry], replace(parsed, constraints=known)) and not (
                entry.exact and known == parsed.constraints
            ):
                return False
        return True

    def entry_values(self, sizes: Mapping[str, int]) -> tuple[int, ...]:
        """The count of each of `entries`."""
        return self._evaluate([entry.count for entry in self.entries], sizes)

    def to_counts(self, sizes: Mapping[str, int]) -> Counts:
        """Arithmetic, and the DRAM traffic if each byte that is touched moves once.

        What depends on the compiler or the caches is None.
        """
        totals = self._arithmetic()
        for direction, name in (("load", "dram_read_bytes"), ("store", "dram_write_bytes")):
            parts = [each.size_bytes for each in self.footprints if each.direction == direction]
            if None not in parts:
                totals[name] = sum(filter(None, parts), ZERO)
        if {"dram_read_bytes", "dram_write_bytes"} <= totals.keys():
            totals["dram_bytes"] = totals["dram_read_bytes"] + totals["dram_write_bytes"]
        return Counts(**dict(zip(totals, self._evaluate(totals.values(), sizes), strict=True)))

    def _arithmetic(self) -> dict[str, Polynomial]:
        operations = [entry for entry in self.entries if entry.kind == "op"]
        if any(
            entry.dtype not in _PRECISIONS and "int" not in str(entry.dtype) for entry in operations
        ):
            return {}

        def total(chosen: Iterable[CountEntry], ops: Sequence[str]) -> Polynomial:
            return sum((entry.work_item_count for entry in chosen if entry.op in ops), ZERO)

        totals = {"sfu_ops": total((e for e in operations if e.dtype in _PRECISIONS), _SPECIAL)}
        for dtype, unit in _PRECISIONS.items():
            typed = [entry for entry in operations if entry.dtype == dtype]
            totals[f"{unit}_ops"] = total(typed, ("add", "mul"))
            totals[f"{unit}_fmas"] = total(typed, ("madd",))
            if self.subgroup_size == _WARP:
                plain = (entry.count for entry in typed if entry.op in ("add", "mul", "madd"))
                totals[f"{unit}_instructions"] = sum(plain, ZERO)
        return totals

    def _evaluate(self, counts: Iterable[Polynomial], sizes: Mapping[str, int]) -> tuple[int, ...]:
        program = EvaluationSource(self._space)
        return tuple(map(int, program.compile([program.name(count) for count in counts])(sizes)))

    def __repr__(self) -> str:
        lines = [f"Counts of {self.name}({', '.join(self.parameters)})"]
        for what, pattern, per, count in map(describe, self.entries):
            lines.append(f"  {what}, per {per}: {count}")
            lines += [f"      {pattern}"] if pattern else []
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        title = f"Counts of {self.name}({', '.join(self.parameters)})"
        rows = [("what", "pattern", "per", "count"), *map(describe, self.entries)]
        return html_table(title, rows, attributes=' style="text-align: left"')


def count_kernel(kernel: LoopyKernel, subgroup_size: int = 32) -> SymbolicCounts:
    """Count a loopy kernel whose types are known. The result is kept for the next call."""
    if not isinstance(kernel, require_loopy().TranslationUnit):
        raise KernelcastError(
            f"Counting needs what loopy.make_kernel returns, not a {type(kernel).__name__}."
        )
    if not isinstance(subgroup_size, int) or subgroup_size < 1:
        raise KernelcastError(
            f"The sub-group size is {subgroup_size!r}. Give 1 or more, such as 32."
        )
    return _count(kernel, subgroup_size)


@functools.lru_cache(maxsize=512)
def _count(kernel: LoopyKernel, subgroup_size: int) -> SymbolicCounts:
    from kernelcast.symbolic.census import Census

    census = Census(kernel, subgroup_size)
    return SymbolicCounts(
        census.name, census.entries, census.footprints, subgroup_size, census.space
    )
