"""Turns a module into the records of its kernels, reading the cubin only on a cache miss."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any

from kernelcast.errors import KernelcastError
from kernelcast.toolchain import binary
from kernelcast.toolchain.binary import KernelBinary
from kernelcast.toolchain.cache import CacheEntry, digest
from kernelcast.toolchain.listing import disassemble
from kernelcast.toolchain.module import Module
from kernelcast.toolchain.names import Demangled, demangle, select, unqualified
from kernelcast.toolchain.source import encode, without_comments
from kernelcast.toolchain.targets import Target

if TYPE_CHECKING:
    from kernelcast.toolchain.cubin import Cubin

# Raise this when a change to the readers of cubins, names or declarations alters any record.
_READER_VERSION = 9


@dataclass(frozen=True)
class Built:
    """A module, with the name of its input for messages and the text that it was compiled from."""

    module: Module
    origin: str
    text: str = ""
    source_path: str | None = None


def load_kernel(built: Built, card: Target, wanted: str | None) -> KernelBinary:
    kernel, functions = choose_kernel(built, card, wanted)
    listing = _listing(kernel.cubin, functions, built.module.callers)
    compiled_as = built.module.source_path
    if compiled_as != built.source_path:  # a relative name, compiled in another folder
        listing = listing.replace(f'"{compiled_as}"', f'"{built.source_path}"')
    return replace(kernel, listing=listing)


def _listing(cubin: bytes, functions: Sequence[tuple[int, str]], callers: str) -> str:
    if callers:
        from kernelcast.toolchain.call_sites import has_misleading_lines, with_callers

        if has_misleading_lines(callers):
            return with_callers(disassemble(cubin, functions, ptx_lines=True), callers)
    return disassemble(cubin, functions)


def choose_kernel(
    built: Built, card: Target, wanted: str | None
) -> tuple[KernelBinary, Sequence[tuple[int, str]]]:
    """The kernel without its listing, and the symbol index and name of each function it needs."""
    module = built.module
    wanted = module.instance_symbol or wanted
    inputs = (digest(module.cubin), digest(encode(module.ptx + built.text)), card.number, wanted)
    entry = CacheEntry.of("kernels", _READER_VERSION, *inputs)
    if stored := entry.read():
        facts, functions = json.loads(stored[0])
        kernel = _from_json(facts, module.cubin)
    else:
        cubin, code = runnable_cubin(built, card), without_comments(built.text)
        symbol = _choose(list(cubin.kernels), wanted, built.origin, code)
        kernel = _typed(cubin.describe(symbol), module, code)
        functions = cubin.functions(symbol)
        facts = asdict(replace(kernel, cubin=b""))
        entry.write([json.dumps([facts, functions], default=bytes.hex).encode()])
    return _with_origin(kernel, module), functions


def describe_kernels(built: Built, card: Target) -> list[KernelBinary]:
    """Every kernel of the module, without listings."""
    cubin, code = runnable_cubin(built, card), without_comments(built.text)
    if not cubin.kernels:
        _choose((), None, built.origin, code)
    return [describe_kernel(built, cubin, symbol, code) for symbol in cubin.kernels]


def describe_kernel(built: Built, cubin: "Cubin", symbol: str, code: str) -> KernelBinary:
    """One kernel, without its listing. `code` is the module's text without comments."""
    return _with_origin(_typed(cubin.describe(symbol), built.module, code), built.module)


def runnable_cubin(built: Built, card: Target) -> "Cubin":
    from kernelcast.toolchain.cubin import Cubin

    cubin = Cubin(built.module.cubin, built.origin)
    if not cubin.target.runs_on(card):
        raise KernelcastError(
            f"{built.origin} was built for {cubin.target}, which a card of {card} cannot run; "
            f"build it again with -arch={card}, give its source, or choose another GPU"
        )
    return cubin


def _typed(kernel: KernelBinary, module: Module, code: str) -> KernelBinary:
    from kernelcast.toolchain.parameters import with_types

    return with_types(kernel, module.ptx, code)


def _with_origin(kernel: KernelBinary, module: Module) -> KernelBinary:
    if module.declared and len(module.declared) == len(kernel.parameters):
        typed = zip(kernel.parameters, module.declared, strict=True)
        parameters = (replace(p, name=n, type=t, signless=True) for p, (n, t) in typed)
        kernel = replace(kernel, parameters=tuple(parameters))
    return replace(kernel, compiler=module.compiler or kernel.compiler, flags=module.flags)


def unused_templates(code: str, kernels: Iterable[Demangled]) -> list[str]:
    """The kernel templates that nothing instantiates."""
    from kernelcast.toolchain.declarations import template_kernels

    compiled = {unqualified(kernel.name) for kernel in kernels}
    return [name for name in template_kernels(code) if name not in compiled]


def no_kernel(origin: str) -> KernelcastError:
    return KernelcastError(
        f"{origin} has no kernel; it needs a __global__ function that is not "
        "left out by an #if (see -D)"
    )


def _choose(symbols: Sequence[str], wanted: str | None, origin: str, code: str) -> str:
    templates = unused_templates(code, map(demangle, symbols))
    if wanted:
        templates = [name for name in templates if name == unqualified(wanted)]
    if templates and (wanted or not symbols):
        raise KernelcastError(
            f"{origin}: '{templates[0]}' is a template that nothing instantiates; "
            f"give its arguments, as in --kernel '{wanted or templates[0]}<...>'"
        )
    if not symbols:
        raise no_kernel(origin)
    return select(symbols, wanted, origin)


def _from_json(facts: dict[str, Any], cubin: bytes) -> KernelBinary:
    shapes: dict[str, Any] = {
        name: tuple(facts[name]) if facts[name] else None
        for name in ("required_block", "required_cluster")
    }
    rebuilt: dict[str, Any] = {
        "cubin": cubin,
        "parameters": tuple(map(_parameter, facts["parameters"])),
        "declared_variables": {k: _layout(v) for k, v in facts["declared_variables"].items()},
        "constant_banks": {int(n): bytes.fromhex(b) for n, b in facts["constant_banks"].items()},
        "host_filled_constants": tuple(map(tuple, facts["host_filled_constants"])),
        "places": {name: tuple(place) for name, place in facts["places"].items()},
        "relocations": tuple(binary.Relocation(**item) for item in facts["relocations"]),
        "constants": tuple(binary.ConstantVariable(**item) for item in facts["constants"]),
        "variables": tuple(
            binary.DeviceVariable(
                item["name"],
                item["size"],
                None if item["initial"] is None else bytes.fromhex(item["initial"]),
                tuple(binary.StoredAddress(**address) for address in item["addresses"]),
            )
            for item in facts["variables"]
        ),
    }
    return KernelBinary(**(facts | shapes | rebuilt))


def _parameter(facts: dict[str, Any]) -> binary.Parameter:
    return replace(binary.Parameter(**facts), layout=facts["layout"] and _layout(facts["layout"]))


def _layout(facts: dict[str, Any]) -> binary.Layout:
    return replace(binary.Layout(**facts), fields=tuple(map(_parameter, facts["fields"])))
