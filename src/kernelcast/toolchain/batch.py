"""Builds many variants of a kernel, and disassembles them in one run of nvdisasm.

nvdisasm is slow to start and takes one file, so it is given their machine code end to end, as raw
bytes. Such a listing has no source lines, and its labels are rebuilt from the branch targets.
"""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from kernelcast.toolchain.binary import INSTRUCTION_BYTES, BuildOptions, KernelBinary
from kernelcast.toolchain.cache import CacheEntry, digest, fingerprint
from kernelcast.toolchain.cubin import Cubin
from kernelcast.toolchain.elf import Elf
from kernelcast.toolchain.inputs import module_with
from kernelcast.toolchain.kernels import choose_kernel
from kernelcast.toolchain.listing import disassemble
from kernelcast.toolchain.locate import find_utility
from kernelcast.toolchain.process import run, scratch_folder
from kernelcast.toolchain.targets import Target

# Raise this when a change here alters any listing.
_VERSION = 2
_DEFAULTS = BuildOptions()
_INSTRUCTION = re.compile(r"/\*[0-9a-f]{4,}\*/ +([^;\n]*); *(/\* 0x\w+ \*/)\s+(/\* 0x\w+ \*/)")
_RELATIVE_JUMP = re.compile(
    r"((?:@\S+ +)?(?:BRA|BSSY|CALL\.REL|RET\.REL|WARPSYNC\.COLLECTIVE)\b.*? )(-?0x[0-9a-f]+) *"
)
_CALL = re.compile(r"( (?:CALL|RET)\.[^`\n]*`\()(\.L_x_\d+)")
_NEEDS_THE_CUBIN = re.compile(
    r"(?:@\S+ +)?(?:BRX|JMP|JMX|LEPC|RET\.ABS|CALL\.ABS|CALL\S* U?R\d"
    r"|ATOMG?\.\S*(?:ADD|INC)\S* +(?:P\w, )?R\d)"  # the tracer finds work queues by source line
)


@dataclass(frozen=True)
class Unlisted:
    """A compiled kernel that has not been disassembled."""

    binary: KernelBinary
    """Its `listing` is empty."""
    code_key: str
    """Equal for the same machine code and loader facts, whatever the names, lines and macros."""
    functions: Sequence[tuple[int, str]] = field(repr=False)
    machine_code: bytes | None = field(repr=False)
    """None if the loader has to complete it, or it is spread over several sections."""
    entries: Sequence[tuple[int, str]] = field(repr=False)
    """The offset and symbol of each function within `machine_code`."""


def build_unlisted(
    path: Path, arch: str, kernel: str | None = None, options: BuildOptions = _DEFAULTS
) -> Unlisted:
    """As `build`, but stopping short of the disassembler."""
    card = Target.parse(arch)
    binary, functions = choose_kernel(module_with(path, card, kernel, options), card, kernel)
    elf = Elf(binary.cubin)
    sections = [elf.sections[elf.symbols[index].section] for index, _ in functions]
    references = [
        (number, place.offset, place.symbol.name.replace(binary.symbol, ""), place.addend)
        for number, section in enumerate(sections)
        for place in elf.references(section)
    ]
    own = sections[0].index
    entries = sorted((s.value, s.name) for s in elf.symbols if s.is_function and s.section == own)
    callees = [(offset, name.rpartition("$")[2]) for offset, name in entries if offset]
    spills = Cubin(binary.cubin, str(path)).spill_bytes(binary.symbol) if binary.stack_bytes else 0
    facts = asdict(replace(binary, name="", symbol="", cubin=b"", compiler=None, flags=()))
    code = [digest(section.content) for section in sections]
    decisive = json.dumps([code, references, callees, spills, facts], default=bytes.hex)
    machine_code = sections[0].content if len(sections) == 1 and not references else None
    return Unlisted(binary, digest(decisive.encode()), functions, machine_code, entries)


def with_listings(builds: Sequence[Unlisted]) -> list[KernelBinary]:
    """The builds' kernels, in order. Those that raw bytes cannot describe are listed one by one."""
    bodies: dict[tuple[str, bytes | None], str] = {}
    for arch in {build.binary.arch for build in builds}:
        codes = [b.machine_code for b in builds if b.binary.arch == arch and b.machine_code]
        bodies.update(((arch, code), body) for code, body in _bodies(codes, arch))

    def listing(build: Unlisted) -> str:
        binary = build.binary
        if body := bodies.get((binary.arch, build.machine_code)):
            header = f'\t.section\t.text.{binary.symbol},"ax",@progbits\n'
            return header + _with_names(body, build.entries)
        return disassemble(binary.cubin, build.functions)

    return [replace(build.binary, listing=listing(build)) for build in builds]


def _bodies(codes: Sequence[bytes], arch: str) -> Iterator[tuple[bytes, str]]:
    """Each piece of code with its listed instructions, which are empty if it needs its cubin."""
    nvdisasm = find_utility("nvdisasm")
    tool, missing = fingerprint(nvdisasm), {}
    for code in dict.fromkeys(codes):
        entry = CacheEntry.of("listings", "raw", _VERSION, digest(code), arch, tool)
        if stored := entry.read():
            yield code, stored[0].decode()
        else:
            missing[code] = entry
    if not missing:
        return
    with scratch_folder() as folder:
        size = (folder / "code.bin").write_bytes(b"".join(missing))
        outcome = run([nvdisasm, "-b", arch.replace("sm_", "SM"), "-hex", "code.bin"], cwd=folder)
    instructions = _INSTRUCTION.findall(outcome.output)
    if outcome.status or len(instructions) * INSTRUCTION_BYTES != size:
        return
    start = 0
    for code, entry in missing.items():
        end = start + len(code) // INSTRUCTION_BYTES
        body = _labelled(instructions[start:end], start * INSTRUCTION_BYTES)
        entry.write([body.encode()])
        yield code, body
        start = end


def _labelled(instructions: Sequence[tuple[str, str, str]], base: int) -> str:
    """One kernel's part of the batch, moved from address `base` to 0."""
    lines, targets = [], set()
    for index, (text, low, high) in enumerate(instructions):
        if _NEEDS_THE_CUBIN.match(text):
            return ""
        if jump := _RELATIVE_JUMP.fullmatch(text):
            target = (int(jump[2], 16) - base) // INSTRUCTION_BYTES
            if not 0 <= target < len(instructions):
                return ""
            targets.add(target)
            text = f"{jump[1]}`(.L_x_{target})"
        address = index * INSTRUCTION_BYTES
        lines.append(f" /*{address:04x}*/ {' '.join(text.split())} ; {low}\n {high}\n")
    for target in targets:
        lines[target] = f".L_x_{target}:\n{lines[target]}"
    return "".join(lines)


def _with_names(body: str, entries: Sequence[tuple[int, str]]) -> str:
    """Calls name their callees, by which the tracer knows the slow paths of division and such."""
    names = {f".L_x_{offset // INSTRUCTION_BYTES}": name for offset, name in entries}
    for label, name in names.items():
        body = body.replace(f"{label}:\n", f"{name}:\n{label}:\n")
    return _CALL.sub(lambda call: call[1] + names.get(call[2], call[2]), body)
