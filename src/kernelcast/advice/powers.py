"""Calls of `pow` whose exponent is written as a simple number, and what to write for them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from kernelcast.advice.source_text import Language, arguments

_CALL = re.compile(
    r"(?<![\w.>:])(?:(?:cuda::)?(?:std)?::|math\.|(?:\w+\.)*libdevice\.)?pow(f?)\s*\("
)
_EXPONENT = re.compile(r"\s*(?:\(\s*\w+\s*\)\s*)?([-+]?(?:\d+\.?\d*|\.\d+))[fF]?\s*")
_SIMPLE = re.compile(r"[\w.]+(?:\[[^][]*\])*(?:\.\w+)?")
_SIDE_EFFECT = re.compile(r"\+\+|--|(?<![=!<>])=(?!=)|(?<!\w)(?!f?abs|sinf?\(|cosf?\()\w+\s*\(")
_EXPONENTS = 0.5, 2, 3, 4
_ROOT_OPERATIONS = 8


@dataclass(frozen=True)
class Power:
    span: slice
    call: str
    base: str
    exponent: float
    root: str
    """The function that takes a square root."""

    @property
    def written(self) -> str:
        """The call, on one line."""
        return " ".join(self.call.split())

    @property
    def operations(self) -> int:
        return _ROOT_OPERATIONS if self.exponent < 1 else int(self.exponent) - 1

    @property
    def replacement(self) -> str:
        bare = self.exponent < 1 or _SIMPLE.fullmatch(self.base)
        return self._with(self.base if bare else f"({self.base})")

    @property
    def converted(self) -> str:
        """In CUDA, for a base that may be an integer."""
        return self._with(f"{'float' if self.root == 'sqrtf' else 'double'}({self.base})")

    def _with(self, factor: str) -> str:
        if self.exponent < 1:
            return f"{self.root}({factor})"
        return " * ".join([factor] * int(self.exponent))


def powers_in(code: str, language: Language) -> Iterator[Power]:
    """Those whose base may be evaluated again. Of nested ones, only the innermost."""
    for call in _CALL.finditer(code):
        spans = arguments(code, call.end())
        if len(spans) != 2 or not (number := _EXPONENT.fullmatch(code[spans[1]])):
            continue
        base, exponent = " ".join(code[spans[0]].split()), float(number[1])
        root = {"cuda": f"sqrt{call[1]}", "triton": "tl.sqrt", "numba": "math.sqrt"}[language]
        if exponent in _EXPONENTS and not _SIDE_EFFECT.search(base):
            span = slice(call.start(), spans[1].stop + 1)
            yield Power(span, code[span], base, exponent, root)
