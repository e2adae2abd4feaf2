"""The mechanical changes to CUDA source. Each yields alternatives, of which the fastest is kept."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from kernelcast.advice.findings import bank_conflict, stray_fp64
from kernelcast.advice.patches.drafts import Draft, Proposal, replaced
from kernelcast.advice.powers import Power, powers_in
from kernelcast.advice.source_text import DOUBLE_LITERAL, arguments
from kernelcast.advice.subject import Subject
from kernelcast.gpus import occupancy
from kernelcast.listing.device_source.braces import without_text
from kernelcast.sass.instruction import Location
from kernelcast.sass.opcodes import Space
from kernelcast.timing.sm.state import Stall
from kernelcast.toolchain.names import unqualified

_Edits = dict[Path, dict[tuple[int, int], str]]
_HOT_LOOP = 0.2
"""The share of warps' time from which a loop is worth unrolling."""
_MOST_PROBES = 4
_DOUBLE_MACRO = re.compile(
    rf"#[ \t]*define[ \t]+(\w+)[ \t]+\(?-?{DOUBLE_LITERAL.pattern}\)?[ \t\r]*$", re.MULTILINE
)
_TYPE_PARAMETER = re.compile(r"template\s*<[^;{}]*?\b(?:typename|class)\s+(\w+)")


@dataclass(frozen=True)
class CudaChanges:
    """Only `unrolling` moves lines, so it comes last."""

    subject: Subject
    paths: Mapping[str, Path]
    checked: Collection[Location]
    """The lines that the emulator's check runs. No others have their arithmetic changed."""
    compiles: Callable[[Draft], bool]
    overlapping: bool
    """Whether some launch passes one buffer twice."""
    most_threads: int
    """In a block, of all the kernel's launches."""

    @property
    def kinds(self) -> dict[str, Callable[[Draft], Iterator[Proposal]]]:
        return {
            "pow": self.powers,
            "literals": self.literals,
            "padding": self.padding,
            "qualifiers": self.qualifiers,
            "launch_bounds": self.bounds,
            "unrolling": self.unrolling,
        }

    def powers(self, draft: Draft) -> Iterator[Proposal]:
        """A product of integers could overflow, so bases that the compiler shows not to be floating
        point are converted."""
        calls = [each.marks for each in self.subject.maths if each.function.endswith("pow")]
        found: dict[tuple[Path, int], tuple[Power, slice, bool]] = {}
        for path, code, span in self._statements(draft, np.flatnonzero(np.any(calls, 0)).tolist()):
            for power in powers_in(code[span], "cuda"):
                at = slice(span.start + power.span.start, span.start + power.span.stop)
                bare = (
                    code[: at.start].rstrip()[-1] in "=(,+"
                    and code[at.stop :].lstrip()[0] in ";),+-"
                )
                # A comment within it would be lost, and a line break would move the lines.
                if code[at] == draft.texts[path][at] and "\n" not in code[at]:
                    found[path, at.start] = power, at, bare or power.replacement.startswith("sqrt")

        def written(form: Callable[[Power], str], wrapped: bool = False) -> Draft:
            edits: _Edits = {}
            for (path, _), (power, at, bare) in found.items():
                text = form(power)
                edits.setdefault(path, {})[at.start, at.stop] = (
                    text if bare and not wrapped else f"({text})"
                )
            return _edited(draft, edits)

        def probe(power: Power) -> str:
            return (
                f"sizeof(char[static_cast<decltype(({power.base}) + 0)>(0.5) > 0 ? 1 : -1]) * "
                f"{power.call}"
            )

        def floats(*powers: Power) -> bool:
            return self.compiles(
                written(lambda x: probe(x) if x in powers else x.call, wrapped=True)
            )

        if every := [power for power, _, _ in found.values()]:
            plain = every if floats(*every) else list(filter(floats, every[:_MOST_PROBES]))
            text = f"Write out `{every[0].call}`" + f", and {len(every) - 1} more" * (
                len(every) > 1
            )
            yield Proposal(text, written(lambda x: x.replacement if x in plain else x.converted))

    def literals(self, draft: Draft) -> Iterator[Proposal]:
        """In a template they take its type, so that an instance for doubles keeps its precision."""
        edits: _Edits = {}
        macros = {name for text in draft.texts.values() for name in _DOUBLE_MACRO.findall(text)}
        named = re.compile(rf"(?<!\(float\))\b(?:{'|'.join(['M_[A-Z0-9_]+', *macros])})\b")
        for path, code, span in self._statements(
            draft, np.flatnonzero(stray_fp64.stray(self.subject)).tolist()
        ):
            start = max(code.rfind(mark, 0, span.start) for mark in ("__global__", "__device__"))
            kind = _TYPE_PARAMETER.search(code, max(code.rfind("}", 0, start), 0), max(start, 0))
            for found in DOUBLE_LITERAL.finditer(code, span.start, span.stop):
                edits.setdefault(path, {})[found.span()] = (
                    f"{kind[1]}({found[0]})" if kind else f"{found[0]}f"
                )
            for found in named.finditer(code, span.start, span.stop):
                edits.setdefault(path, {})[found.span()] = (
                    f"({kind[1] if kind else 'float'}){found[0]}"
                )
        if edits:
            yield Proposal("Write the constants as floats", _edited(draft, edits))

    def padding(self, draft: Draft) -> Iterator[Proposal]:
        """Of arrays that are only ever used with all their subscripts."""
        subject, wasted = self.subject, bank_conflict.wasted_wavefronts(self.subject)
        lines = " ".join(subject.source.at(own[0]) for own in subject.by_line(wasted))
        rows: dict[tuple[Path, int, int], str] = {}
        names = set()
        for path, code, span in self._device_code(draft):
            for statement in re.compile(r"__shared__[^;]*").finditer(code, span.start, span.stop):
                for array in re.compile(r"(\w+)((?:\s*\[[^][]+\])+)\s*\[([^][]+)\]").finditer(
                    code, *statement.span()
                ):
                    whole = re.search(
                        rf"\b{array[1]}\b(?!\s*\[)|&\s*{array[1]}\s*\[\s*0\s*\]\s*\[\s*0\s*\]",
                        subject.source.whole,
                    )
                    if re.search(rf"\b{array[1]}\s*\[", lines) and not whole:
                        rows[path, *array.span(3)] = (
                            array[3] if re.fullmatch(r"[\w\s+*/-]+", array[3]) else f"({array[3]})"
                        )
                        names.add(f"`{array[1]}`")
        if not rows:
            return
        found = bank_conflict.padding_for(subject, wasted)
        size = int(subject.lane_bytes[subject.worst(wasted)])
        for pad in sorted({1, *(-(-found.pad_bytes // each) for each in (size, 4) if found)}):
            edits: _Edits = {}
            for (path, start, stop), row in rows.items():
                edits.setdefault(path, {})[start, stop] = f"{row} + {pad}"
            yield Proposal(
                f"Pad the rows of {' and '.join(sorted(names))} by {pad}", _edited(draft, edits)
            )

    def qualifiers(self, draft: Draft) -> Iterator[Proposal]:
        """Not where threads hand each other data through global memory."""
        subject = self.subject
        read, written = (
            set(subject.regions[subject.in_global & side])
            for side in (subject.reads, ~subject.reads)
        )
        hands_over = read & written and subject.running("BAR", "MEMBAR", "WARPSYNC").any()
        if self.overlapping or hands_over or not (head := self._head(draft)):
            return
        path, code, name = head
        edits = {}
        for span in arguments(code, name.end(), templates=True):
            pointer = re.compile(r"\*\s*(?:const\s+)?(?=\w+\s*$)").search(
                code, span.start, span.stop
            )
            if pointer and not re.search("restrict|volatile", code[span], re.IGNORECASE):
                edits[pointer.end(), pointer.end()] = (
                    " " * pointer[0].endswith("*") + "__restrict__ "
                )
        if edits:
            text = "Mark the pointers __restrict__ (a promise that no two overlap, as none do here)"
            yield Proposal(text, _edited(draft, {path: edits}))

    def bounds(self, draft: Draft) -> Iterator[Proposal]:
        subject, threads = self.subject, self.most_threads
        now, binary = subject.setting.occupancy, subject.trace.kernel.binary
        choices = []
        if (
            now.limited_by == "registers"
            and subject.setting.blocks_on_busiest_sm > now.blocks_per_sm
        ):
            roomy = occupancy(
                subject.setting.gpu,
                threads,
                binary.registers * 3 // 4,
                subject.forecast.shared_bytes,
            )
            choices = sorted(
                {now.blocks_per_sm + 1, max(roomy.blocks_per_sm, now.blocks_per_sm + 1)}
            )
        if binary.max_threads and subject.accesses(Space.LOCAL).any():
            choices = sorted({1, max(now.blocks_per_sm - 1, 1)})
        if not choices or not (head := self._head(draft)):
            return
        path, code, name = head
        span, end = (name.start(), name.start()), " "
        lead = max(code.rfind(mark, 0, name.start()) for mark in ";}") + 1
        if given := re.compile(r"__launch_bounds__\s*\(").search(code, lead, name.start()):
            span, end = (given.start(), arguments(code, given.end())[-1].stop + 1), ""
        for blocks in choices:
            bounds = f"__launch_bounds__({threads}, {blocks})"
            text = f"Set {bounds}, after which a block of over {threads} threads cannot be launched"
            yield Proposal(text, _edited(draft, {path: {span: bounds + end}}))

    def unrolling(self, draft: Draft) -> Iterator[Proposal]:
        subject, flow = self.subject, self.subject.trace.kernel.flow
        inner = (
            x
            for x in flow.loops.values()
            if not any(n != x.header and n in flow.loops for n in x.body)
        )
        spent = {
            loop: subject.stalls[subject.within(loop) & ~subject.in_maths].sum() for loop in inner
        }
        if not spent or spent[loop := max(spent, key=spent.__getitem__)] < _HOT_LOOP:
            return
        factors = ["4", "8", "16"]
        if subject.stalled(Stall.FETCH).sum() > _HOT_LOOP / 4:
            factors = ["4", "1"]
        elif (subject.accesses(Space.LOCAL) & subject.within(loop)).any():
            factors = ["", "1"]
        ends = [
            flow.blocks[n].stop - 1 for n in loop.body if loop.header in flow.blocks[n].successors
        ]
        for path, code, span in self._lines(draft, ends):
            if not (head := re.compile(r"([ \t]*)(?:for|while)\b").match(code, span.start)):
                continue
            pragma = re.search(r"#[ \t]*pragma[ \t]+unroll\b[^\n]*?(?=\s*\Z)", code[: span.start])
            end = "\r\n" if draft.texts[path][span].endswith("\r") else "\n"
            for line in (f"#pragma unroll {factor}".rstrip() for factor in factors):
                edit = (
                    {pragma.span(): line}
                    if pragma
                    else {(span.start, span.start): head[1] + line + end}
                )
                number = code.count("\n", 0, span.start) + 1
                yield Proposal(
                    f"Put {line} before the loop at line {number}", _edited(draft, {path: edit})
                )
            return

    def _lines(self, draft: Draft, indices: Iterable[int]) -> Iterator[tuple[Path, str, slice]]:
        """Of these instructions: the file, its code without comments, and the line in that."""
        places = {at for index in indices if (at := self.subject.code[index].location)}
        return self._spans(draft, places & self.subject.source.lines.keys())

    def _spans(
        self, draft: Draft, places: Collection[Location]
    ) -> Iterator[tuple[Path, str, slice]]:
        for file, path in self.paths.items():
            code = without_text(draft.texts[path])
            starts = [0, *(found.end() for found in re.finditer("\n", code)), len(code) + 1]
            for line in sorted(at.line for at in places if at.file == file):
                yield path, code, slice(starts[line - 1], starts[line] - 1)

    def _device_code(self, draft: Draft) -> Iterator[tuple[Path, str, slice]]:
        """Each line of the kernel's functions, to the end of the statement that it is in."""
        for path, code, span in self._spans(draft, self.subject.source.lines):
            yield path, code, slice(span.start, max(code.find(";", span.start), span.stop))

    def _statements(
        self, draft: Draft, indices: Iterable[int]
    ) -> Iterator[tuple[Path, str, slice]]:
        """Likewise the whole statements on the lines of these, as far as they are checked."""
        run = (index for index in indices if self.subject.code[index].location in self.checked)
        for path, code, span in self._lines(draft, run):
            start = max(code.rfind(mark, 0, span.start) for mark in ";{}") + 1
            after = re.compile(r"[;{}]").search(code, span.start + len(code[span].rstrip()) - 1)
            yield path, code, slice(start, after.end() if after else span.stop)

    def _head(self, draft: Draft) -> tuple[Path, str, re.Match[str]] | None:
        """Where the kernel's name and its opening bracket stand."""
        name = re.compile(
            rf"\b{re.escape(unqualified(self.subject.trace.kernel.binary.name))}\s*\("
        )
        heads = (
            (p, code, name.search(code, x.start, x.stop)) for p, code, x in self._device_code(draft)
        )
        return next(((path, code, found) for path, code, found in heads if found), None)


def _edited(draft: Draft, edits: _Edits) -> Draft:
    return Draft({path: replaced(text, edits.get(path, {})) for path, text in draft.texts.items()})
