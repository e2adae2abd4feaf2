"""Takes a kernel out of a Python script, running only the statements that define it."""

import __future__

import ast
import importlib
import itertools
import sys
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

from kernelcast.errors import CompileError, KernelcastError
from kernelcast.toolchain.source import read_file
from kernelcast.toolchain.triton.host import Host
from kernelcast.toolchain.triton.statements import names_read, needed_statements
from kernelcast.toolchain.triton.tensors import ElementType


def script_kernels(path: Path) -> dict[str, ast.FunctionDef]:
    """The `@triton.jit` functions that no other calls, in order of name. Nothing is run."""
    kernels = {
        node.name: node
        for node in ast.walk(_parsed(path))
        if isinstance(node, ast.FunctionDef)
        and any("jit" in ast.unparse(each) for each in node.decorator_list)
    }
    called = {used for node in kernels.values() for used in names_read([node]) - {node.name}}
    return {name: kernels[name] for name in sorted(kernels.keys() - called)}


def script_files(path: Path) -> list[Path]:
    """The script, and the files beside it or in its package that it may import."""
    found = [path.absolute()]
    for file in found:
        try:
            nodes = list(ast.walk(_parsed(file)))
        except CompileError:
            continue  # it matters only if the kernel needs that file
        statements = [each for each in nodes if isinstance(each, ast.ImportFrom)]
        imports = [
            (each.module or "", alias.name, each.level)
            for each in statements
            for alias in each.names
        ]
        imports += [("", a.name, 0) for e in nodes if isinstance(e, ast.Import) for a in e.names]
        for module, name, level in imports:
            parts = f"{module}.{name}".strip(".").split(".")
            for count, start in itertools.product(range(1, len(parts) + 1), {file, found[0]}):
                statement = ast.ImportFrom(".".join(parts[:count]), [], level)
                if (other := _neighbour(start, statement)) and other not in found:
                    found.append(other)
    return found


def load_script_kernel(path: Path, name: str | None, host: Host) -> Any:
    """`name` may be left out if the file has one kernel. Triton must be `hosted`."""
    path = path.absolute()
    tree, entries = _parsed(path), list(script_kernels(path))
    if not name and len(entries) == 1:
        name = entries[0]
    sys.path.insert(0, str(path.parent))
    try:
        found = vars(_run(path, tree, [name], host, ())).get(name) if name else None
    finally:
        sys.path.remove(str(path.parent))
    if found is None:
        if not entries:
            raise KernelcastError(f"{path} has no @triton.jit function; name a file that has one")
        problem = f"no top-level kernel '{name}'" if name else f"{len(entries)} kernels"
        choices = "".join(f"\n  {path.name}::{each}" for each in entries)
        raise KernelcastError(f"{path} has {problem}; name one of:{choices}")
    return found


def _parsed(path: Path) -> ast.Module:
    try:
        text = read_file(path)
        compile(text, str(path), "exec", dont_inherit=True)  # finds more errors than the parser
        return ast.parse(text, str(path))
    except (SyntaxError, ValueError) as error:
        raise CompileError(f"{path} is not valid Python: {error}") from error
    except (RecursionError, MemoryError):
        raise CompileError(f"{path} is not valid Python: it is nested too deeply") from None


def _run(
    path: Path, tree: ast.Module, names: Sequence[str], host: Host, importers: tuple[Path, ...]
) -> ModuleType:
    module = ModuleType(f"kernelcast_script_{path.stem}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    flags = 0
    for statement in needed_statements(tree, names):
        if isinstance(statement, ast.ImportFrom):
            if statement.module == "__future__":
                flags |= getattr(__future__, statement.names[0].name).compiler_flag
                continue
            source, (alias, *_) = _neighbour(path, statement), statement.names
            if source and alias.name != "*" and source not in (*importers, path):
                other = _run(source, _parsed(source), [alias.name], host, (*importers, path))
                if alias.name in vars(other):
                    vars(module)[alias.asname or alias.name] = vars(other)[alias.name]
                    continue
        if isinstance(statement, ast.Import) and statement.names[0].name == "torch":
            vars(module)[statement.names[0].asname or "torch"] = _Torch(host)
            continue
        try:
            code = compile(ast.Module([statement], []), str(path), "exec", flags, dont_inherit=True)
            exec(code, vars(module))
        except (Exception, SystemExit) as error:
            frames = traceback.extract_tb(error.__traceback__)
            line = next((f.lineno for f in frames[::-1] if f.filename == str(path)), None)
            raise KernelcastError(
                f"{path}:{line or statement.lineno}: the kernel depends on this line, which raised "
                f"{type(error).__name__}: {error}\nMake it work without a GPU, or give the kernel "
                "to kernelcast.triton.predict from Python."
            ) from error
    return module


def _neighbour(path: Path, statement: ast.ImportFrom) -> Path | None:
    """The file beside the script, or in its package, that `from ... import` names."""
    if not statement.module or statement.level > len(path.parents):
        return None
    stem = path.parents[max(statement.level - 1, 0)].joinpath(*statement.module.split("."))
    return next((p for p in (stem.with_suffix(".py"), stem / "__init__.py") if p.is_file()), None)


class _Deferred(SimpleNamespace):
    """Has some attributes of its own, and fetches the real object for any other."""

    def __init__(self, fetch: Callable[[], Any], **own: Any) -> None:
        super().__init__(_fetch=fetch, **own)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return ElementType.named(name) or getattr(self._fetch(), name)


class _Torch(_Deferred):
    """PyTorch as configs and heuristics use it: for dtypes, and to ask which card this is."""

    def __init__(self, host: Host) -> None:
        major, minor = host.get_device_capability()
        card = SimpleNamespace(major=major, minor=minor, multi_processor_count=host.sms)
        cuda = _Deferred(
            lambda: importlib.import_module("torch.cuda"),
            is_available=lambda: True,
            current_device=host.get_current_device,
            get_device_capability=host.get_device_capability,
            get_device_properties=lambda device=None: card,
        )
        version = _Deferred(lambda: importlib.import_module("torch.version"), hip=None)
        super().__init__(lambda: importlib.import_module("torch"), cuda=cuda, version=version)
