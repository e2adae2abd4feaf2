"""Specialises a call with Triton's own binder, and compiles it for a card that is not there."""

import contextlib
import gc
import inspect
import io
import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from kernelcast.errors import CompileError, KernelcastError, LaunchError
from kernelcast.toolchain.cache import CacheEntry, stamp
from kernelcast.toolchain.cubin import Cubin
from kernelcast.toolchain.process import scratch_folder
from kernelcast.toolchain.triton.compiled import Compiled, assemble, entry_line
from kernelcast.toolchain.triton.decorators import TritonCall, option_names
from kernelcast.toolchain.triton.host import Host, import_triton

_ALWAYS_SHOWN = ("num_warps", "num_stages")
_FROM_KNOBS = {"instrumentation_mode", "fpsan_homomorphic_casts"}
"""Options that a launch takes from Triton's settings. The second came with 3.9."""
_MOST_MESSAGE_LINES = 12
_PARTS = ("cubin", "metadata", "declaration", "ptx")
"""What an entry of the cache holds."""


def compile_call(call: TritonCall, host: Host) -> tuple[Compiled, dict[str, Any], list[Any]]:
    """The kernel, every parameter's value by name, and the values that are passed at run time.

    Triton must be `hosted`.
    """
    triton, function = import_triton(), call.kernel
    _check_arguments(call)
    keywords = dict(call.keywords)
    keywords["debug"] = bool(keywords.get("debug", function.debug) or triton.knobs.runtime.debug)
    for name in option_names() & _FROM_KNOBS:
        keywords.setdefault(name, getattr(triton.knobs.compilation, name))
    try:
        *_, target, backend, binder = function.create_binder()
        bound, specialisation, rest = binder(*call.args, **keywords)
        options, signature, constants, attributes = function._pack_args(
            backend, keywords, bound, specialisation, rest
        )
    except (TypeError, ValueError, KeyError, OverflowError, AssertionError) as error:
        raise LaunchError(f"Triton refuses this launch of {function.__name__}: {error}") from error
    try:
        source = function.ASTSource(function, signature, constants, attributes)
        native = import_triton("_C.libtriton")
        entry = CacheEntry.of(
            "triton",
            _PARTS,
            (triton.__version__, stamp(Path(native.__file__)), backend.hash(), options.hash()),
            (function.fn.__code__.co_filename, source.hash(), repr(signature)),
            [type(value).__name__ for value in constants.values()],
            sorted(native.get_cache_invalidating_env_vars().items()),
        )
        parts = _shared_parts(source, target, options) if host.shares_cache else None
        if not (parts := parts or entry.read() or []):
            entry.write(parts := _parts(_compile(source, target, options)))
    except Exception as error:
        raise CompileError(_explained(error, function, host)) from error
    compiled = _assembled(parts, host, function.__name__)
    settings = {p.name: bound[p.name] for p in function.params if p.is_constexpr}
    shown = (*_ALWAYS_SHOWN, *sorted(option_names() & set(call.keywords)))
    settings |= {name: getattr(options, name) for name in shown}
    flags = tuple(f"{name}={value}" for name, value in settings.items())
    passed = list(_passed(tuple(signature.values()), tuple(bound.values())))
    return replace(compiled, binary=replace(compiled.binary, flags=flags)), bound, passed


def is_compiled_object(kernel: object) -> bool:
    return hasattr(kernel, "asm") and hasattr(kernel, "metadata")


def from_object(kernel: Any, args: Sequence[Any], host: Host) -> tuple[Compiled, list[Any]]:
    """A `CompiledKernel`, and those of `args`, in the source's order, that it takes at run time."""
    if "cubin" not in kernel.asm:
        raise KernelcastError(f"{kernel.name} was not compiled for an NVIDIA GPU")
    compiled = _assembled(_parts(kernel), host, kernel.name)
    if not hasattr(kernel.src, "fn"):  # compiled from IR, which has no constexprs
        return compiled, list(args)
    names, constants = kernel.src.fn.arg_names, kernel.src.constants
    if len(args) > len(names):
        raise LaunchError(
            f"{kernel.name} takes ({', '.join(names)}), but got {len(args)} arguments"
        )
    types = []
    for index, (name, value) in enumerate(zip(names, args, strict=False)):
        fixed = constants.get((index,), value)
        if fixed is not value and fixed != value:
            raise LaunchError(
                f"{kernel.name} was compiled for {name}={fixed}, not {value}; compile it again"
            )
        types.append("constexpr" if (index,) in constants else kernel.src.signature[name])
    return compiled, list(_passed(tuple(types), tuple(args)))


def _passed(types: tuple[Any, ...], values: Sequence[Any]) -> Iterator[Any]:
    for kind, value in zip(types, values, strict=True):
        if isinstance(kind, tuple):
            yield from _passed(kind, value)
        elif kind != "constexpr":
            yield value


def _check_arguments(call: TritonCall) -> None:
    function = call.kernel
    name, parameters = function.__name__, function.signature.parameters
    listed = ", ".join(p.name + ": constexpr" * p.is_constexpr for p in function.params)
    usage = f"\n  {name}({listed})"
    if unknown := set(call.keywords) - set(parameters) - option_names():
        raise LaunchError(f"{name} has no parameter or option {', '.join(sorted(unknown))}{usage}")
    own = {key: value for key, value in call.keywords.items() if key in parameters}
    try:
        given = function.signature.bind_partial(*call.args, **own).arguments
    except TypeError as error:
        raise LaunchError(f"{name}: {error}{usage}") from error
    missing = [
        p
        for p in function.params
        if p.name not in given
        and not p.has_default
        and parameters[p.name].kind is not inspect.Parameter.VAR_POSITIONAL
    ]
    if plain := [p.name for p in missing if not p.is_constexpr]:
        raise LaunchError(
            f"{name} has no value for {', '.join(plain)}; add an --arg for each{usage}"
        )
    if missing:
        raise LaunchError(
            f"{name} has no value for the constexpr {', '.join(p.name for p in missing)}; give it "
            f"as in -D {missing[0].name}=VALUE, or from Python in `meta`{usage}"
        )


def _shared_parts(source: Any, target: Any, options: Any) -> list[bytes] | None:
    """Through Triton's own cache; None if that is damaged or cannot be written.

    An error in the kernel also gives None, and comes again when it is compiled apart.
    """
    with contextlib.suppress(Exception):
        kernel = _compile(source, target, options, shared=True)
        if _names_own_file(kernel) and Cubin(kernel.asm["cubin"], kernel.name).kernels:
            return _parts(kernel)
    return None


def _names_own_file(kernel: Any) -> bool:
    """Triton's cache ignores a kernel's path, so a hit there can name the lines of another file."""
    files = re.findall(r'loc\("([^"]+)":\d', kernel.asm.get("ttir", ""))
    return "ttir" in kernel.asm and (not files or kernel.src.fn.fn.__code__.co_filename in files)


def _compile(source: Any, target: Any, options: Any, shared: bool = False) -> Any:
    triton = import_triton()
    with (
        scratch_folder() as folder,
        triton.knobs.cache.scope(),
        _diagnostics(folder / "diagnostics.log"),
        contextlib.redirect_stdout(io.StringIO()),  # a failure of ptxas prints all of the PTX
    ):
        if not shared:
            triton.knobs.cache.dir = str(folder)
        return triton.compile(source, target=target, options=options.__dict__)


@contextlib.contextmanager
def _diagnostics(log: Path) -> Iterator[None]:
    """A failing pass says why only on the process's stderr, amid a dump of the whole module."""
    saved = os.dup(2)
    try:
        with log.open("wb") as file:
            os.dup2(file.fileno(), 2)
        yield
    except RuntimeError:
        if reasons := re.findall(
            r"^\S.*: error: .*", log.read_text(errors="replace"), re.MULTILINE
        ):
            raise RuntimeError(reasons[0]) from None
        raise
    finally:
        os.dup2(saved, 2)
        os.close(saved)


def _parts(kernel: Any) -> list[bytes]:
    asm: Mapping[str, Any] = kernel.asm
    metadata = json.dumps(kernel.metadata._asdict(), default=vars)
    ir = entry_line(asm.get("ttir") or asm.get("ttgir") or "")
    return [asm["cubin"], metadata.encode(), ir.encode(), asm.get("ptx", "").encode()]


def _assembled(parts: Sequence[bytes], host: Host, name: str) -> Compiled:
    cubin, metadata, ir, ptx = parts
    return assemble(cubin, json.loads(metadata), ir.decode(), ptx.decode(), host.target, name)


def _explained(error: BaseException, function: Any, host: Host) -> str:
    """The user's lines, from the kernel inwards, then the innermost reason."""
    lines = [f"Triton cannot compile {function.__name__} for {host.arch}:"]
    library = str(Path(import_triton().__file__).parent) + "/"
    reason = ""
    cause: BaseException | None = error
    while cause is not None:
        if hasattr(cause, "node") and hasattr(cause, "src"):
            reason = getattr(cause, "error_message", None) or reason
            owner, line = _function_of(cause.src, function), getattr(cause.node, "lineno", None)
            if owner and line and not (file := owner.fn.__code__.co_filename).startswith(library):
                text = owner.src.split("\n")[line - 1].strip()
                decorators = len(owner.raw_src) - len(owner.src.splitlines())
                lines.append(f"{file}:{owner.starting_line_number + decorators + line - 1}: {text}")
            if type(cause).__name__ == "CompileTimeAssertionFailure":
                reason = f"static assertion failed: {reason}".removesuffix(": ")
        else:
            reason = str(cause).strip() or reason or type(cause).__name__
        cause = cause.__cause__
    return "\n".join([*lines, *reason.split("\n")[:_MOST_MESSAGE_LINES]])


def _function_of(source: str, kernel: Any) -> Any:
    """An error quotes only a function's text, and Triton 3.6 keeps no list of its functions."""
    kind = import_triton().JITFunction
    known = (each for each in (kernel, *gc.get_objects()) if issubclass(type(each), kind))
    return next((each for each in known if getattr(each, "src", None) == source), None)
