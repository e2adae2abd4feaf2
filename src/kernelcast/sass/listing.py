"""Reads the text that `nvdisasm -hex` prints."""

import re
from dataclasses import dataclass, field

from kernelcast.errors import KernelcastError
from kernelcast.sass.instruction import Instruction, Location, decode_control, parse_operation
from kernelcast.sass.opcodes import JUMPS
from kernelcast.sass.operands import Kind

_LINE = re.compile(
    r"^[ \t]*(?:"
    r"/\*(?P<address>[0-9a-f]{4,})\*/[ \t]*+(?P<text>[^;\n]*+);"
    r"[ \t]*/\* 0x(?P<immediate>[0-9a-f]{8})[^\n]*\n[ \t]*/\* 0x(?P<high>[0-9a-f]{16}) \*/"
    r"|(?P<label>[^\s/]\S*):[ \t\r]*$"
    r"|//## File (?P<source>[^\n]*)"
    r"|\.section[ \t]+\.text\.(?P<section>[^,\s]+)"
    r")",
    re.MULTILINE,
)
_SOURCE = re.compile(r'"([^"]*)", line (\d{1,18})')
_LIBRARY_HEADER = re.compile(
    r"[/\\](nvidia|cuda[^/\\]*)[/\\].*include[/\\]|^/usr/include/|__nv_nvrtc_builtin"
    r"|/triton/(experimental/gluon/)?language/"
)


@dataclass
class _Section:
    name: str
    instructions: list[Instruction] = field(default_factory=list)
    labels: dict[str, int] = field(default_factory=dict)
    jumps: dict[int, list[str]] = field(default_factory=dict)


def is_library(place: Location) -> bool:
    return bool(_LIBRARY_HEADER.search(place.file))


def parse_listing(listing: str, symbol: str) -> tuple[Instruction, ...]:
    """The instructions of kernel `symbol`, followed by those of the functions that it calls."""
    sections = _sections(listing)
    entry = next((section for section in sections if section.name == symbol), None)
    if entry is None or not entry.instructions:
        raise KernelcastError(
            f"the listing holds no encoded instructions for {symbol}; "
            "make it with `nvdisasm -c -hex`"
        )
    return _link(entry, sections)


def parse_functions(listing: str) -> dict[str, tuple[Instruction, ...]]:
    """As `parse_listing`, for every function in the listing."""
    sections = _sections(listing)
    return {section.name: _link(section, sections) for section in sections if section.instructions}


def _sections(listing: str) -> list[_Section]:
    sections = [section := _Section("")]
    location: Location | None = None
    inlined: list[Location] = []
    callers, in_library = dict[Location, Location](), False
    for address, text, immediate, high, label, source, name in _LINE.findall(listing):
        if address:
            if inlined:
                in_library = in_library if location else is_library(inlined[-1])
                own = next((place for place in inlined if not is_library(place)), None)
                callers |= dict.fromkeys(inlined, own) if own else {}
                # Code that has been moved may name only a header's line, and not who called that.
                moved = inlined[-1] if in_library else callers.get(inlined[-1], location)
                location, inlined = own or moved, []
            text, _, note = text.partition("(*")
            if "NAN" in text and "FSEL" in text:
                # It may select the high word of a double, whose bits `+QNAN` does not show.
                text = re.sub(r"[-+][QS]NAN", f"0x{immediate}", text)
            op = parse_operation(text.strip())
            if op.opcode in JUMPS and op.opcode != "RET":
                names = [operand.text for operand in op.sources if operand.kind is Kind.LABEL]
                if any(operand.kind is Kind.REGISTER for operand in op.sources):
                    names = [] if op.opcode == "CALL" else names
                if "BRANCH_TARGETS" in note:
                    names = re.findall(r"\.L\w+", note)
                section.jumps[len(section.instructions)] = names
            control = decode_control(int(high, 16) >> 41 & 0x1FFFFF)
            section.instructions.append(Instruction(int(address, 16), op, control, location))
        elif label:
            section.labels[label] = len(section.instructions)
        elif source:
            inlined += [Location(file, int(line)) for file, line in _SOURCE.findall(source)]
        else:
            sections.append(section := _Section(name))
            location, callers = None, {}
    return sections


def _link(entry: _Section, sections: list[_Section]) -> tuple[Instruction, ...]:
    """Lay the reachable sections end to end, and turn labels into instruction indices."""
    home = {label: section for section in sections for label in section.labels}
    starts, order, size = {entry.name: 0}, [entry], len(entry.instructions)
    linked: list[Instruction] = []
    for section in order:
        code = list(section.instructions)
        for index, names in section.jumps.items():
            targets, op = [], code[index].op
            if (
                op.opcode == "CALL"
                and "REL" in op.modifiers
                and op.sources[0].kind is Kind.REGISTER
            ):
                # The register holds the offset of one of the functions in the section.
                names = [name for name in section.labels if name.startswith(f"${section.name}$")]
            for name in names:
                owner = section if name in section.labels else home.get(name)
                if owner is None or owner.labels[name] >= len(owner.instructions):
                    continue
                if owner.name not in starts:
                    starts[owner.name] = size
                    size += len(owner.instructions)
                    order.append(owner)
                targets.append(starts[owner.name] + owner.labels[name])
            code[index] = code[index]._replace(targets=tuple(targets))
        linked += code
    return tuple(linked)
