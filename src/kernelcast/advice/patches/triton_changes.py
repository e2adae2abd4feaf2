"""The mechanical changes to a Triton kernel: `pow`, and `num_warps` and `num_stages` where its
script sets them."""

import ast
import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from kernelcast.advice.patches.drafts import Draft, Proposal, mirrored, replaced, verbatim
from kernelcast.advice.powers import powers_in
from kernelcast.advice.subject import Subject
from kernelcast.forecaster.forecaster import Part
from kernelcast.toolchain.source import encode
from kernelcast.toolchain.triton import split_kernel_path
from kernelcast.toolchain.triton.script import script_files
from kernelcast.workload.launches import Launches
from kernelcast.workload.record import Workload
from kernelcast.workload.variants import Variant

_CHOICES = {"num_warps": (1, 2, 4, 8, 16, 32), "num_stages": (1, 2, 3, 4, 5)}
_FURTHEST = 3
"""Steps from the present value."""


class TritonChanges:
    def __init__(self, workload: Workload, part: Part, subject: Subject) -> None:
        self._workload, self._part, self._subject = workload, part, subject
        self._entry, binary = workload.kernels[part.index], subject.trace.kernel.binary
        self._name, self._settings = binary.name, dict(x.partition("=")[::2] for x in binary.flags)
        files = [x.location.file for x in subject.code if x.location][:1]
        caller, _, self._line = self._entry.line.rpartition(":")
        paths = (Path(file).absolute() for file in (*files, caller) if file.endswith(".py"))
        self.original = Draft({path: verbatim(path) for path in paths if path.is_file()})
        self._home = next(iter(self.original.texts), None) if files else None
        nodes = ast.walk(ast.parse(encode(self.original.texts[self._home]))) if self._home else ()
        own = (x for x in nodes if isinstance(x, ast.FunctionDef) and x.name == self._name)
        self._tuned = any("tune" in ast.unparse(d) for x in own for d in x.decorator_list)

    @property
    def kinds(self) -> dict[str, Callable[[Draft], Iterator[Proposal]]]:
        """Stages are for loops."""
        options = list(_CHOICES)[: 1 + bool(self._subject.trace.kernel.flow.loops)]
        return {"pow": self._powers, **{x: functools.partial(self._options, x) for x in options}}

    def variant(self, draft: Draft) -> Variant:
        gpu, index = self._subject.setting.gpu, self._part.index
        entry = replace(
            self._entry, defines={**self._entry.defines, **self._part.config, **draft.options}
        )
        with contextlib.ExitStack() as stack:
            if draft.rewritten:
                files = script_files(split_kernel_path(entry.file)[0])
                moved = stack.enter_context(mirrored(files, self._texts({}, rewritten=True)))
                entry = replace(entry, file=moved(entry.file))
            workload = replace(self._workload.with_entries({index: entry}), recompiles=True)
            return Launches(workload, gpu.sms).only_variant(index, gpu.arch)

    def _powers(self, draft: Draft) -> Iterator[Proposal]:
        if (texts := self._texts(draft.options, rewritten=True)) != draft.texts:
            cause = (
                None
                if self._entry.is_triton_source
                else "a captured kernel's code cannot be changed here; give FILE.py::KERNEL"
            )
            yield Proposal("Write out the calls of pow", Draft(texts, draft.options, True), cause)

    def _options(self, option: str, draft: Draft) -> Iterator[Proposal]:
        now, choices = int(self._settings.get(option) or 0), _CHOICES[option]
        place = sum(value < now for value in choices)
        for value in set(choices[max(place - _FURTHEST, 0) : place + _FURTHEST + 1]) - {now}:
            options, text = (
                {**draft.options, option: value},
                f"Use {option}={value} in place of {now}",
            )
            if (texts := self._texts(options, draft.rewritten)) == draft.texts:
                text += " (not in the diff, as no launch or config could be edited)"
            yield Proposal(text, Draft(texts, options, draft.rewritten))

    def _texts(self, options: Mapping[str, int], rewritten: bool) -> dict[Path, str]:
        texts = dict(self.original.texts)
        if rewritten and self._home:
            lines = texts[self._home].split("\n")
            for at, code in self._subject.source.lines.items():
                if Path(at.file) == self._home and lines[at.line - 1].startswith(code):
                    powers = powers_in(code, "triton")
                    edits = {(x.span.start, x.span.stop): f"({x.replacement})" for x in powers}
                    lines[at.line - 1] = replaced(lines[at.line - 1], edits)
            texts[self._home] = "\n".join(lines)
        return {
            path: (options and self._written(text, options)) or text for path, text in texts.items()
        }

    def _written(self, text: str, options: Mapping[str, int]) -> str | None:
        """In its only launch or, if it is autotuned, in a new config beside the chosen one."""
        source = encode(text).decode("latin-1")  # since the parser counts columns in bytes
        calls = [node for node in ast.walk(ast.parse(encode(text))) if isinstance(node, ast.Call)]
        sites = list(filter(self._is_the_config if self._tuned else self._is_a_launch, calls))
        sites = [x for x in sites if len(sites) == 1 or str(x.lineno) == self._line]
        if len(sites) != 1:
            return None
        starts = [0, *(at + 1 for at, character in enumerate(source) if character == "\n")]

        def span(node: Any) -> tuple[int, int]:
            return starts[node.lineno - 1] + node.col_offset, starts[
                node.end_lineno - 1
            ] + node.end_col_offset

        call, edits = sites[0], dict[tuple[int, int], str]()
        given = {keyword.arg: keyword.value for keyword in call.keywords}
        if None in given or not (ends := [span(x)[1] for x in (*call.args, *call.keywords)]):
            return None
        for option, value in options.items():
            if option not in given:
                edits[max(ends), max(ends)] = (
                    edits.get((max(ends), max(ends)), "") + f", {option}={value}"
                )
            elif isinstance(given[option], ast.Constant):
                edits[span(given[option])] = str(value)
            else:
                return None
        new, (start, stop) = replaced(source, edits), span(call)
        if self._tuned:
            new = f"{source[:stop]}, {new[start:]}"
        return new.encode("latin-1").decode(errors="surrogateescape")

    def _is_a_launch(self, call: ast.Call) -> bool:
        return isinstance(call.func, ast.Subscript) and _last_name(call.func.value) == self._name

    def _is_the_config(self, call: ast.Call) -> bool:
        with contextlib.suppress(ValueError, TypeError, IndexError):
            written: dict[Any, Any] = {x.arg: ast.literal_eval(x.value) for x in call.keywords}
            written |= ast.literal_eval(call.args[0])
            chosen = all(self._settings.get(name) == str(x) for name, x in written.items())
            return chosen and _last_name(call.func) == "Config"
        return False


def _last_name(node: ast.expr) -> str:
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "")
