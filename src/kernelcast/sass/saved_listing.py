"""Reads a listing that a user saved from `nvdisasm` or `cuobjdump -sass`, with any options.

It is rewritten in the one form that `parse_listing` reads.
"""

import re
from dataclasses import dataclass, field

from kernelcast.errors import KernelcastError
from kernelcast.sass.instruction import NO_BARRIER, Control, Instruction
from kernelcast.sass.listing import parse_listing
from kernelcast.sass.operands import Kind
from kernelcast.toolchain.targets import Target

_INSTRUCTION = re.compile(r"^[ \t]*/\*([0-9a-f]{4,})\*/[ \t]+([{@A-Z][^;\n]*);(.*)", re.MULTILINE)
_WORD = re.compile(r"/\* (0x[0-9a-f]{16}) \*/")
_FUNCTION = re.compile(r"\s*(?:Function : (\S+)|\.section\s+\.text\.([^,\s]+))")
_TARGET = re.compile(r"\s*(?:code for sm_|\.target\s+sm_|\.headerflags.*?EF_CUDA_SM)(\d{2,3}a?)")
_ENTRY = re.compile(r"\s*\.other\s+([^,\s]+),.*STO_CUDA_ENTRY")
_LABEL = re.compile(r"\s*([^\s/]\S*:)\s*(?://.*)?$")
_JUMP = re.compile(r"((?:@\S+\s+)?(?:BRA|CALL\.REL)\S*\s(?:.*,)?\s*)0x([0-9a-f]+)\s*$")
_NO_WORD = f"0x{0:016x}"


@dataclass(frozen=True)
class SavedListing:
    """The code for one architecture."""

    target: Target | None
    kernels: tuple[str, ...]
    """Their symbols."""
    encoded: bool
    """Whether it has the encodings, and so the control codes."""
    text: str = field(repr=False)

    def code(self, symbol: str) -> tuple[Instruction, ...]:
        code = parse_listing(self.text, symbol)
        return code if self.encoded else tuple(map(_without_control, code))


@dataclass
class _Function:
    instructions: list[list[str]] = field(default_factory=list)
    """For each: the labels and source lines before it, its address, its text and its words."""
    is_entry: bool = False


def is_listing(text: str) -> bool:
    """Whether it has a function's heading and an instruction, each at the start of a line."""
    first = _INSTRUCTION.search(text := _plain(text))
    return first is not None and any(map(_FUNCTION.match, text[: first.start()].split("\n")))


def read_listings(text: str, origin: str) -> list[SavedListing]:
    """One for each architecture in the text."""
    targets: dict[Target | None, dict[str, _Function]] = {}
    target, name, function, before = None, "", _Function(), ""
    for line in _plain(text).split("\n"):
        if found := _INSTRUCTION.match(line):
            if name and not function.instructions:
                targets.setdefault(target, {}).setdefault(name, function)
            function.instructions.append([before, found[1], found[2], *_WORD.findall(found[3])])
            before = ""
        elif (found := _WORD.match(line.lstrip())) and function.instructions:
            function.instructions[-1].append(found[1])
        elif found := _FUNCTION.match(line):
            name, function, before = found[1] or found[2], _Function(), ""
        elif found := _TARGET.match(line):
            named = Target.parse(f"sm_{found[1]}")
            # The header's flags repeat the number without the `a`.
            target = target if target and "EF_" in line and target.number == named.number else named
        elif found := _ENTRY.match(line):
            function.is_entry |= found[1] == name
        elif found := _LABEL.match(line):
            before += f"{found[1]}\n"
        elif line.lstrip().startswith("//## File"):
            before += f"{line}\n"
    listings = [_listing(t, own) for t, own in targets.items() if t is None or t.number >= 70]
    if not listings:
        raise KernelcastError(
            f"{origin} holds no code for sm_70 or later; build the kernel for a newer card"
        )
    return listings


def _plain(text: str) -> str:
    """Without what a copy from a terminal or a web page adds."""
    return re.sub(r"\x1b\[[0-9;]*[mK]", "", text).replace("\xa0", " ")


def _listing(target: Target | None, functions: dict[str, _Function]) -> SavedListing:
    every = [each for function in functions.values() for each in function.instructions]
    # A listing that was cut short may lack the last instruction's second word.
    encoded = len(every[0]) == 5 and all(len(each) == 5 for each in every[:-1])
    lines = []
    for number, (name, function) in enumerate(functions.items()):
        lines.append(f".section .text.{name},")
        # cuobjdump jumps to addresses, where nvdisasm has labels.
        jumps = [_JUMP.match(each[2]) for each in function.instructions]
        distinct = {int(jump[2], 16): jump for jump in jumps if jump}
        labels = {target: _label(jump, function, number) for target, jump in distinct.items()}
        for (before, address, text, *words), jump in zip(function.instructions, jumps, strict=True):
            if jump:
                text = f"{jump[1]}`({labels[int(jump[2], 16)]})"
            if label := labels.get(int(address, 16)):
                lines.append(f"{label}:")
            low, high = words if len(words) == 2 else (_NO_WORD, _NO_WORD)
            lines.append(f"{before}/*{address}*/ {text}; /* {low} */\n/* {high} */")
    entries = tuple(name for name, function in functions.items() if function.is_entry)
    return SavedListing(target, entries or tuple(functions), encoded, "\n".join(lines))


def _label(jump: re.Match[str], function: _Function, number: int) -> str:
    """A CALL to code that ends the kernel, and does not return, only leaves a long loop."""
    target = int(jump[2], 16)
    later = (each[2].strip() for each in function.instructions if int(each[1], 16) >= target)
    ends = (text for text in later if text.startswith(("RET", "EXIT")))
    returns = "CALL" in jump[1] and next(ends, "RET").startswith("RET")
    return f"{'function' if returns else '.L'}_{number}_{target:#x}"


def _without_control(instruction: Instruction) -> Instruction:
    """The text shows the reuse flags, and no other field."""
    op, reuse = instruction.op, 0
    if reused := {int(number) for number in re.findall(r"\bR(\d{1,3})\|?\.reuse", op.text)}:
        sources = [source for source in op.sources if source.kind is not Kind.PREDICATE]
        for position, source in enumerate(sources[:3]):
            slot = 2 if position == 1 and op.opcode in ("FADD", "HADD2") else position
            reuse |= (source.kind is Kind.REGISTER and source.register in reused) << slot
    return instruction._replace(control=Control(1, False, NO_BARRIER, NO_BARRIER, 0, reuse))
