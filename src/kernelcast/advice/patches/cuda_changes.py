"""The mechanical changes to CUDA source. Each yields alternatives, of which the fastest is kept."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from kernelcast.advice.findings import bank_conflict, stray_fp64
from kernelcast.advice.patches.cuda_text import CudaText, Place
from kernelcast.advice.patches.drafts import Draft, Proposal, replaced
from kernelcast.advice.powers import Power, powers_in
from kernelcast.advice.source_text import DOUBLE_LITERAL, arguments
from kernelcast.advice.subject import Subject
from kernelcast.gpus import occupancy
from kernelcast.sass.instruction import Location
from kernelcast.sass.opcodes import Space
from kernelcast.support.arrays import Array
from kernelcast.timing.sm.state import Stall
from kernelcast.toolchain.names import unqualified

_Edits = Mapping[tuple[Path, int, int], str]
_HOT_LOOP = 0.2
"""The share of warps' time from which a loop is worth unrolling."""
_MOST_PROBES = 4
_FLOAT = np.finfo(np.float32)
_DOUBLE_MACRO = re.compile(
    rf"#[ \t]*define[ \t]+(\w+)[ \t]+\(?-?({DOUBLE_LITERAL.pattern})\)?[ \t\r]*$", re.MULTILINE
)
_SUBSCRIPT = r"\s*\[(?:[^][]|\[[^][]*\])*\]"
_ROWS = re.compile(rf"(\w+)((?:{_SUBSCRIPT})+)\s*\[([^][]+)\]")


@dataclass(frozen=True)
class CudaChanges:
    """Only `unrolling` moves lines, so it comes last."""

    subject: Subject
    text: CudaText
    checked: Collection[Location]
    """The lines that the emulator's check runs. No others have their arithmetic changed."""
    compiles: Callable[[Draft], bool]
    overlapping: bool
    """Whether some launch of the kernel, or of another instance, passes one buffer twice."""
    most_threads: int
    """In a block, of all those launches."""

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
        found: dict[Place, Power] = {}
        for statement in (statements := self._statements(draft, np.any(calls, 0))):
            for power in powers_in(statement.text, "cuda"):
                start, stop = statement.start + power.span.start, statement.start + power.span.stop
                if draft.texts[statement.path][start:stop] == power.call:  # else it has a comment
                    found[statement._replace(start=start, stop=stop)] = power
        if not (every := list(found.values())):
            if statements:
                cause = "it is in a macro, or its exponent or its base is not simple"
                yield Proposal("Write out the call of pow", draft, cause)
            return

        def written(form: Callable[[Power], str]) -> Draft:
            return _edited(draft, {_key(at): _in_place(at, form(x)) for at, x in found.items()})

        def floats(*powers: Power) -> bool:
            return self.compiles(written(lambda x: _probe(x) if x in powers else x.written))

        plain = every if floats(*every) else list(filter(floats, every[:_MOST_PROBES]))
        more = f", and {len(every) - 1} more" * (len(every) > 1)
        changed = written(lambda x: x.replacement if x in plain else x.converted)
        yield Proposal(f"Write out `{every[0].written}`{more}", changed)

    def literals(self, draft: Draft) -> Iterator[Proposal]:
        """Not on lines whose doubles become integers, as those have more digits than a float."""
        subject, edits, generic = self.subject, dict[tuple[Path, int, int], str](), False
        stray = stray_fp64.stray(subject)
        for line in subject.by_line(stray * 1.0):
            stray[line] = "F2I" not in subject.names[line]
        macros = [x for text in draft.texts.values() for x in _DOUBLE_MACRO.findall(text)]
        names = ["M_[A-Z0-9_]+", *(name for name, value in macros if _fits(value))]
        named = rf"(?<!\(float\))\b(?:{'|'.join(names)})\b"
        for each in self._statements(draft, stray):
            own = {x.span(): f"{x[0]}f" for x in each.matches(DOUBLE_LITERAL) if _fits(x[0])}
            own |= {x.span(): f"(float){x[0]}" for x in each.matches(named)}
            generic |= (is_generic := bool(own) and each.is_generic)
            edits |= {(each.path, *span): text for span, text in own.items() if not is_generic}
        if edits or generic:
            cause = None if edits else "they are in a template, which other types may use"
            yield Proposal("Write the constants as floats", _edited(draft, edits), cause)

    def padding(self, draft: Draft) -> Iterator[Proposal]:
        subject, wasted = self.subject, bank_conflict.wasted_wavefronts(self.subject)
        lines = " ".join(subject.source.at(own[0]) for own in subject.by_line(wasted))
        rows, names = {}, set()
        for function in self.text.functions(draft):
            for statement in function.matches(r"__shared__[^;]*"):
                for array in _ROWS.finditer(function.code, *statement.span()):
                    conflicts = re.search(rf"\b{array[1]}\s*\[", lines)
                    if conflicts and self._by_elements(array[1], array[2].count("[") + 1):
                        simple = re.fullmatch(r"[\w\s+*/-]+", array[3])
                        rows[function.path, *array.span(3)] = (
                            array[3] if simple else f"({array[3]})"
                        )
                        names.add(f"`{array[1]}`")
        if not rows:
            return
        found = bank_conflict.padding_for(subject, wasted)
        size = int(subject.lane_bytes[subject.worst(wasted)])
        for pad in sorted({1, *(-(-found.pad_bytes // each) for each in (size, 4) if found)}):
            padded = _edited(draft, {place: f"{row} + {pad}" for place, row in rows.items()})
            yield Proposal(f"Pad the rows of {' and '.join(sorted(names))} by {pad}", padded)

    def _by_elements(self, name: str, rank: int) -> bool:
        """Whether each use of an array has all its subscripts, and takes no address."""
        uses = re.finditer(
            rf"([(=,]\s*&\s*|\)\s*&)?\b{name}\b((?:{_SUBSCRIPT})*)", self.subject.source.whole
        )
        return all(not x[1] and len(re.findall(_SUBSCRIPT, x[2])) == rank for x in uses)

    def qualifiers(self, draft: Draft) -> Iterator[Proposal]:
        """Not where threads hand each other data through global memory."""
        subject, edits = self.subject, {}
        read, written = (
            set(subject.regions[subject.in_global & side])
            for side in (subject.reads, ~subject.reads)
        )
        hands_over = read & written and subject.running("BAR", "MEMBAR", "WARPSYNC").any()
        if self.overlapping or hands_over or not (head := self._head(draft)):
            return
        for span in arguments(head.code, head.stop, templates=True):
            parameter = head._replace(start=span.start, stop=span.stop)
            if not re.search("restrict|volatile", parameter.text, re.IGNORECASE):
                for star in parameter.matches(r"\*\s*(?:const\s+)?(?=\w+\s*$)"):
                    space = " " * star[0].endswith("*")
                    edits[head.path, star.end(), star.end()] = f"{space}__restrict__ "
        if edits:
            text = "Mark the pointers __restrict__ (a promise that no two overlap, as none do here)"
            yield Proposal(text, _edited(draft, edits))

    def bounds(self, draft: Draft) -> Iterator[Proposal]:
        """Where there are bounds already, the threads that they allow stay."""
        setting, binary, choices = self.subject.setting, self.subject.trace.kernel.binary, set()
        now, threads = setting.occupancy.blocks_per_sm, str(self.most_threads)
        if setting.occupancy.limited_by == "registers" and setting.blocks_on_busiest_sm > now:
            fewer = binary.registers * 3 // 4, self.subject.forecast.shared_bytes
            roomy = occupancy(setting.gpu, self.most_threads, *fewer).blocks_per_sm
            choices = {now + 1, max(roomy, now + 1)}
        if binary.max_threads and self.subject.accesses(Space.LOCAL).any():
            choices = {1, max(now - 1, 1)}
        if not choices or not (head := self._head(draft)):
            return
        place, end, caveat = (
            (head.path, head.start, head.start),
            " ",
            f", after which a block of over {threads} threads cannot be launched",
        )
        lead = head._replace(start=max(head.code.rfind(x, 0, head.start) for x in ";}") + 1)
        for given in lead.matches(r"__launch_bounds__\s*\("):
            spans = arguments(head.code, given.end())
            threads, end, caveat = head.code[spans[0]].strip(), "", ""
            place = head.path, given.start(), spans[min(len(spans), 2) - 1].stop
        for blocks in sorted(choices):
            bounds = f"__launch_bounds__({threads}, {blocks}"
            yield Proposal(
                f"Set {bounds}){caveat}", _edited(draft, {place: bounds + ") " * bool(end)})
            )

    def unrolling(self, draft: Draft) -> Iterator[Proposal]:
        subject, flow = self.subject, self.subject.trace.kernel.flow
        inner = (x for x in flow.loops.values() if len(x.body & flow.loops.keys()) == 1)
        spent = {x: subject.stalls[subject.within(x) & ~subject.in_maths].sum() for x in inner}
        if not spent or spent[loop := max(spent, key=spent.__getitem__)] < _HOT_LOOP:
            return
        factors = ["4", "8", "16"]
        if subject.stalled(Stall.FETCH).sum() > _HOT_LOOP / 4:
            factors = ["4", "1"]
        elif (subject.accesses(Space.LOCAL) & subject.within(loop)).any():
            factors = ["", "1"]
        latches = (flow.blocks[n] for n in loop.body if loop.header in flow.blocks[n].successors)
        lines = self.text.lines(draft, {subject.code[each.stop - 1].location for each in latches})
        if not (head := next((x for x in lines if re.match(r"\s*(?:for|while)\b", x.text)), None)):
            return
        before, indent = head.code[: head.start], re.findall(r"^[ \t]*", head.text)[0]
        given = re.search(r"#[ \t]*pragma[ \t]+unroll\b[^\n]*?(?=\s*\Z)", before)
        end = "\r\n" if draft.texts[head.path][head.stop - 1] == "\r" else "\n"
        for pragma in (f"#pragma unroll {factor}".rstrip() for factor in factors):
            span, text = (
                (given.span(), pragma) if given else ((head.start,) * 2, indent + pragma + end)
            )
            where = f"{head.path.name}:{before.count(chr(10)) + 1}"
            yield Proposal(
                f"Put {pragma} before the loop at {where}",
                _edited(draft, {(head.path, *span): text}),
            )

    def _statements(self, draft: Draft, chosen: Array) -> list[Place]:
        """Those of these instructions, as far as they are checked."""
        lines = {self.subject.code[index].location for index in np.flatnonzero(chosen).tolist()}
        return list(self.text.statements(draft, lines.intersection(self.checked)))

    def _head(self, draft: Draft) -> Place | None:
        return self.text.head(draft, unqualified(self.subject.trace.kernel.binary.name))


def _fits(literal: str) -> bool:
    return not float(literal) or float(_FLOAT.tiny) <= float(literal) <= float(_FLOAT.max)


def _probe(power: Power) -> str:
    """It compiles only if the base is a floating-point number."""
    return (
        f"sizeof(char[static_cast<decltype(({power.base}) + 0)>(0.5) > 0 ? 1 : -1]) * "
        f"{power.written}"
    )


def _in_place(call: Place, text: str) -> str:
    """In brackets unless its neighbours bind less tightly, and over as many lines as the call."""
    before, after = call.code[: call.start].rstrip()[-1], call.code[call.stop :].lstrip()[0]
    bare = (before in "=(,+" and after in ";),+-") or " * " not in text
    return (text if bare else f"({text})") + "".join(re.findall(r"\r?\n[ \t]*", call.text))


def _key(place: Place) -> tuple[Path, int, int]:
    return place.path, place.start, place.stop


def _edited(draft: Draft, edits: _Edits) -> Draft:
    texts = {
        path: replaced(
            text, {(start, stop): x for (own, start, stop), x in edits.items() if own == path}
        )
        for path, text in draft.texts.items()
    }
    return Draft(texts)
