"""The braced blocks of C++ source, each with the text that leads up to it. No macro is expanded."""

import re
from dataclasses import dataclass, field

_NOT_CODE = re.compile(
    r"""//(?:\\\n|[^\n])*|/\*.*?(?:\*/|\Z)|\b(?:u8|[uUL])?R"([^\s()\\]{0,16})\(.*?(?:\)\1"|\Z)"""
    r"""|"(?:\\.|[^"\\\n])*"|(\b\d[\w'.]*)|'(?:\\.|[^'\\\n])+'""",
    re.DOTALL,
)
_DIRECTIVE = re.compile(r"^[ \t]*#(?:\\\n|[^\n])*", re.MULTILINE)
_TOKEN = re.compile(rf"{_DIRECTIVE.pattern}|[][(){{}};,]", re.MULTILINE)
_CONDITIONAL = re.compile(r"\s*#\s*(if\s+(?:0|false)\b|if|el|endif)")
_MEMBER_INITIALISER = re.compile(r"\)\s*(?:noexcept\s*)?:(?!:).*[\w>]\s*$", re.DOTALL)
_CLOSES = {")": "(", "]": "[", "}": "{"}


@dataclass(eq=False)
class Block:
    """Its figures are offsets in the text."""

    start: int
    """Of what leads up to it, such as a function's signature."""
    brace: int
    end: int | None = None
    """Past the closing brace; None if there is none."""
    twins: list["Block"] = field(default_factory=list)
    """Those that other branches of an `#if` open in its place."""


@dataclass(frozen=True)
class _Open:
    mark: str
    outer_start: int
    block: Block | None


@dataclass
class _Conditional:
    before: list[_Open]
    disabled: bool
    branches: list[list[_Open]] = field(default_factory=list)


def without_text(text: str) -> str:
    """With its comments and quoted literals blanked."""
    return _NOT_CODE.sub(lambda found: found[2] or _blank(found[0]), text)


def scan(text: str) -> tuple[str, list[Block]]:
    """The text with its comments, literals and directives blanked, and its closed blocks."""
    with_directives = without_text(text)
    code = _DIRECTIVE.sub(lambda found: _blank(found[0]), with_directives)
    blocks, stack, conditionals, start = list[Block](), list[_Open](), list[_Conditional](), 0
    for token in _TOKEN.finditer(with_directives):
        mark, bracketed = token[0], bool(stack) and stack[-1].block is None
        if branch := _CONDITIONAL.match(mark):
            stack = _branch(branch[1], stack, conditionals)
        elif mark in _CLOSES.values():
            block = None
            if mark == "{" and not _MEMBER_INITIALISER.search(code, start, token.start()):
                blocks.append(block := Block(start, token.start()))
            stack.append(_Open(mark, start, block))
            start = token.end()
        elif stack and stack[-1].mark == _CLOSES.get(mark):
            closed = stack.pop()
            for each in (closed.block, *closed.block.twins) if closed.block else ():
                each.end = token.end()
            start = token.end() if closed.block else closed.outer_start
        elif mark in ";}" or (mark == "," and bracketed):
            start = token.end()
    return code, [block for block in blocks if block.end]


def _branch(kind: str, stack: list[_Open], conditionals: list[_Conditional]) -> list[_Open]:
    """Each branch of an `#if` starts from the same brackets, and the last one goes on."""
    if kind.startswith("if"):
        conditionals.append(_Conditional(list(stack), disabled=kind != "if"))
        return stack
    if not conditionals:
        return stack
    current = conditionals[-1]
    if not current.disabled:
        current.branches.append(stack)
    if kind == "el":
        current.disabled = False
        return list(current.before)
    *others, last = conditionals.pop().branches or [current.before]
    for other in others:
        for theirs, ours in zip(other, last, strict=False):
            if theirs.block and ours.block and theirs is not ours:
                ours.block.twins += [theirs.block, *theirs.block.twins]
    return last


def _blank(text: str) -> str:
    return re.sub(r"[^\n]", " ", text)
