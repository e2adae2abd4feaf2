"""Demangles kernel names, and picks the kernel that the user means."""

import functools
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from kernelcast.errors import KernelcastError

_ANONYMOUS = "(anonymous namespace)::"
_LISTED = 12
_READABLE = 64


@dataclass(frozen=True)
class Demangled:
    symbol: str
    name: str
    parameters: tuple[str, ...] | None
    """None for a C name, which does not tell them."""

    @property
    def signature(self) -> str:
        known = self.parameters is not None
        return f"{self.name}({', '.join(self.parameters or ())})" if known else self.name


def without_static_prefix(symbol: str) -> str:
    """Separate compilation prefixes the names of what is static; the prefix gives its length."""
    prefix = re.match(r"__nv_static_(\d+)_", symbol)
    return symbol[prefix.end() + int(prefix[1]) + 1 :] if prefix else symbol


@functools.lru_cache(maxsize=1 << 12)
def demangle(symbol: str) -> Demangled:
    mangled = without_static_prefix(symbol)
    text = _demangler()(mangled) if mangled.startswith("_Z") else None
    if not text or not text.endswith(")"):
        return Demangled(symbol, symbol, None)
    text = re.sub(r"\[abi:\w*\]", "", text).replace(_ANONYMOUS, "").removeprefix("void ")
    name, parameters = split_parameters(text)
    return Demangled(symbol, name, tuple(split_list(parameters or "")))


def split_parameters(signature: str) -> tuple[str, str | None]:
    """`f<(E)1>(int)` gives `f<(E)1>` and `int`."""
    depth = 0
    if signature.endswith(")"):
        for index in reversed(range(len(signature))):
            depth += (signature[index] == ")") - (signature[index] == "(")
            if depth == 0:
                return signature[:index].strip(), signature[index + 1 : -1]
    return signature, None


def split_list(text: str) -> Iterator[str]:
    """The items between the commas that are outside all brackets."""
    depth = start = 0
    for found in re.finditer(r"->|[<>(){}\[\],]", text):
        if found[0] == "," and depth == 0:
            yield text[start : found.start()].strip()
            start = found.end()
        depth += (found[0] in "<({[") - (found[0] in ">)}]")
    if last := text[start:].strip():
        yield last


def unqualified(name: str) -> str:
    """`ns::gemm<128, 8>` gives `gemm`."""
    return name.partition("<")[0].rpartition("::")[2].strip()


def short(name: str) -> str:
    """For reading: a long name loses its namespaces, and then its innermost template arguments."""
    if len(name) > _READABLE and name.startswith("_Z"):
        name = _outline(name)
    if len(name) > _READABLE:
        name = re.sub(r"\w+::", "", name)
    depths = list(itertools.accumulate((each == "<") - (each == ">") for each in name))
    for kept in range(max(depths, default=0), -1, -1):
        shown = (
            c if d <= kept else "<..." * (c == "<" and d == kept + 1)
            for c, d in zip(name, depths, strict=True)
        )
        if len(text := "".join(shown)) <= _READABLE or not kept:
            return text
    return name


def _outline(symbol: str) -> str:
    """Of a symbol that is too long for the demangler, which stops at about 1,000 characters."""
    rest, parts = symbol[2:].lstrip("NL"), []
    while length := re.match(r"\d+", rest):
        end = length.end() + int(length[0])
        parts.append(rest[length.end() : end])
        rest = rest[end:]
    return "::".join(parts) + "<...>" * rest.startswith("I") or symbol


def template_instance(kernel: str | None) -> str | None:
    """What to instantiate for the user's kernel name, if it has template arguments."""
    name = split_parameters((kernel or "").strip().removeprefix("void "))[0]
    return name if "<" in name else None


def matching(kernels: Sequence[Demangled], wanted: str) -> list[Demangled]:
    """The kernels that fit `wanted` best: by symbol, in full, or without scope or arguments."""
    if exact := [kernel for kernel in kernels if kernel.symbol == wanted.strip()]:
        return exact
    name, parameters = split_parameters(wanted.strip().removeprefix("void "))
    if parameters is not None:
        kernels = [
            kernel
            for kernel in kernels
            if kernel.parameters is None
            or [_type_key(p) for p in split_list(parameters)]
            == [_type_key(p) for p in kernel.parameters]
        ]
    name = _key(name)
    tests: tuple[Callable[[str], bool], ...] = (
        lambda key: key == name,
        lambda key: key.endswith(f"::{name}"),
        lambda key: key.partition("<")[0] == name,
        lambda key: key.partition("<")[0].endswith(f"::{name}"),
    )
    keys = [_key(kernel.name) for kernel in kernels]
    for test in tests:
        if found := [kernel for kernel, key in zip(kernels, keys, strict=True) if test(key)]:
            return found
    return []


def select(symbols: Sequence[str], wanted: str | None, origin: str) -> str:
    """The symbol of the one kernel that the user means."""
    if wanted and wanted in symbols:
        return wanted
    kernels = sorted(map(demangle, set(symbols)), key=lambda k: (k.signature, k.symbol))
    found = matching(kernels, wanted) if wanted else kernels
    if len(found) == 1:
        return found[0].symbol
    if found:
        which = f"kernels that match '{wanted}'" if wanted else "kernels"
        raise KernelcastError(
            f"{origin} has {len(found)} {which}; choose one with --kernel:\n{_listed(found)}"
        )
    nearest = _nearest(kernels, wanted or "")
    hint = f"Did you mean '{nearest}'? " if nearest else ""
    raise KernelcastError(
        f"{origin} has no kernel '{wanted}'. {hint}Give --kernel one of:\n{_listed(kernels)}"
    )


def _nearest(kernels: Sequence[Demangled], wanted: str) -> str | None:
    import difflib

    names = {spelling for kernel in kernels for spelling in (kernel.name, unqualified(kernel.name))}
    return next(iter(difflib.get_close_matches(wanted, names, n=1)), None)


def _listed(kernels: Sequence[Demangled]) -> str:
    names = [kernel.name for kernel in kernels]
    lines = [k.name if names.count(k.name) == 1 else k.signature for k in kernels[:_LISTED]]
    if len(set(lines)) < len(lines):
        lines = [kernel.symbol for kernel in kernels[:_LISTED]]
    if len(kernels) > _LISTED:
        lines.append(f"and {len(kernels) - _LISTED} more")
    return "\n".join(f"  {line}" for line in lines)


def _key(name: str) -> str:
    """Drops what does not tell names apart: spaces, and the suffixes of integer literals."""
    name = re.sub(r"\b(\d+)[uUlL]+\b", r"\1", name.replace(_ANONYMOUS, ""))
    return re.sub(r"\s+", "", name).removeprefix("::")


def _type_key(type_name: str) -> list[str]:
    """`const float *` and `float const*` give the same."""
    return sorted(re.findall(r"\w+|\S", type_name))


@functools.cache
def _demangler() -> Callable[[str], str | None]:
    import ctypes

    try:
        function = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
    except OSError as error:
        raise KernelcastError(
            "reading C++ kernel names needs libstdc++.so.6; install your system's libstdc++"
        ) from error
    function.restype = ctypes.c_void_p
    free = ctypes.CDLL(None).free

    def demangle_symbol(symbol: str) -> str | None:
        status = ctypes.c_int()
        if not (address := function(symbol.encode(), None, None, ctypes.byref(status))):
            return None
        text = ctypes.string_at(address).decode(errors="replace")
        free(ctypes.c_void_p(address))
        return text

    return demangle_symbol
