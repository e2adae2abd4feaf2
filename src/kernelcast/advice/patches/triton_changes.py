"""Other values of `num_warps` and `num_stages`, and the place in a script that sets them."""

import ast
import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from kernelcast.advice.patches.drafts import Draft, Proposal, replaced, verbatim
from kernelcast.advice.subject import Subject
from kernelcast.forecaster.forecaster import Part
from kernelcast.toolchain.source import encode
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

    @property
    def kinds(self) -> dict[str, Callable[[Draft], Iterator[Proposal]]]:
        """Stages are for loops."""
        options = list(_CHOICES)[: 1 + bool(self._subject.trace.kernel.flow.loops)]
        return {option: functools.partial(self._proposals, option) for option in options}

    def variant(self, draft: Draft) -> Variant:
        gpu, index = self._subject.setting.gpu, self._part.index
        entry = replace(
            self._entry, defines={**self._entry.defines, **self._part.config, **draft.options}
        )
        workload = replace(self._workload.with_entries({index: entry}), recompiles=True)
        return Launches(workload, gpu.sms).only_variant(index, gpu.arch)

    def _proposals(self, option: str, draft: Draft) -> Iterator[Proposal]:
        now, choices = int(self._settings.get(option) or 0), _CHOICES[option]
        place = sum(value < now for value in choices)
        for value in choices[max(place - _FURTHEST, 0) : place + _FURTHEST + 1]:
            if value == now:
                continue
            options, text = (
                {**draft.options, option: value},
                f"Use {option}={value} in place of {now}",
            )
            texts = {
                path: self._written(old, options) or old
                for path, old in self.original.texts.items()
            }
            if texts == draft.texts:
                text += ", where the kernel is launched; the diff has no such place"
            yield Proposal(text, Draft(texts, options))

    def _written(self, text: str, options: Mapping[str, int]) -> str | None:
        """In its only launch or, if it is autotuned, in a new config beside the chosen one."""
        source = encode(text).decode("latin-1")  # since the parser counts columns in bytes
        calls = [node for node in ast.walk(ast.parse(encode(text))) if isinstance(node, ast.Call)]
        sites = list(filter(self._is_the_config if self._part.config else self._is_a_launch, calls))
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
        if self._part.config:
            new = f"{source[:stop]}, {new[start:]}"
        return new.encode("latin-1").decode(errors="surrogateescape")

    def _is_a_launch(self, call: ast.Call) -> bool:
        return isinstance(call.func, ast.Subscript) and _last_name(call.func.value) == self._name

    def _is_the_config(self, call: ast.Call) -> bool:
        with contextlib.suppress(ValueError, TypeError, IndexError):
            written: dict[Any, Any] = {x.arg: ast.literal_eval(x.value) for x in call.keywords}
            written |= ast.literal_eval(call.args[0])
            return (
                _last_name(call.func) == "Config" and written.items() <= self._part.config.items()
            )
        return False


def _last_name(node: ast.expr) -> str:
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "")
