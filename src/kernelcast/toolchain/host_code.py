"""Puts empty stand-ins for host-only headers, and compiles without the code that they served.

A declaration goes if the compiler finds an error in it and it has no device code. The rest is
compiled from copies in the cache that keep the names and line numbers of the user's files.
"""

import os
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path, PurePath, PurePosixPath

from kernelcast.errors import KernelcastError
from kernelcast.toolchain.cache import CacheEntry
from kernelcast.toolchain.includes import scan_includes
from kernelcast.toolchain.module import Compilation, Module
from kernelcast.toolchain.source import Source, encode

_MOST_ROUNDS = 8
_ERROR = re.compile(r"^(.+?)\((\d+)\): error", re.MULTILINE)
_NOT_CODE = re.compile(
    r"""//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'|^[ \t]*#(?:\\\n|[^\n])*""",
    re.DOTALL | re.MULTILINE,
)
_DIRECTIVE = re.compile(r"^[ \t]*#(?:\\\n|[^\n])*", re.MULTILINE)
_OPENS_SCOPE = re.compile(r"\s*(?:(?:inline\s+)?namespace\b[\w:\s]*|extern\s*)")
_DEVICE_CODE = re.compile(r"\b__(?:global|device|constant|shared)__\b")
_USES_HALF_TYPES = re.compile(r"(?:cublas|cusparse|cusolver|nccl)\w*\.h")
_HALF_TYPES = b"#include <cuda_fp16.h>\n#include <cuda_bf16.h>\n"
"""The real headers include these, and kernels come to rely on that."""


def stub_folder(names: Sequence[str]) -> Path:
    """A folder in the cache that holds a stand-in for each header."""
    files: dict[PurePath, bytes] = {}
    for name in names:
        path = PurePosixPath(name)
        if not path.parts or path.is_absolute() or ".." in path.parts:
            raise KernelcastError(
                f"--stub-include '{name}' must be a name as in the #include, such as "
                "torch/extension.h, that is not absolute and has no '..'"
            )
        files[path] = _HALF_TYPES if _USES_HALF_TYPES.fullmatch(name) else b"\n"
    return CacheEntry.of("stubs", _HALF_TYPES.decode(), sorted(set(names))).folder(files)


def compile_device_code(job: Compilation, compile_job: Callable[[Compilation], Module]) -> Module:
    """Each round removes what failed in the one before: first the users, then their callers."""
    files = [job.source, *(header.source for header in job.includes.headers)]
    entry = job.entry("host code", job.cuda, repr(job.flags))
    if entry and (stored := entry.read()):
        texts = (text.decode(errors="surrogateescape") for text in stored)
        files = [replace(file, text=text) for file, text in zip(files, texts, strict=True)]
        module = compile_job(_on_copies(job, files))
    else:
        module = compile_job(job)
    for _ in range(_MOST_ROUNDS):
        if module.cubin or (rest := [_without_errors(f, module.log) for f in files]) == files:
            break
        files = rest
        module = compile_job(_on_copies(job, files))
        if entry and module.cubin:
            entry.write([encode(file.text) for file in files])
    return module


def _on_copies(job: Compilation, files: Sequence[Source]) -> Compilation:
    """The job with `files`, the source first, in a tree that mirrors the user's."""
    root = CacheEntry.of("device-code", [file.located_text for file in files]).folder(
        {_normal(file.path).relative_to("/"): encode(file.located_text) for file in files[::-1]}
    )

    def mirrored(path: Path) -> Path:
        return root / _normal(path).relative_to("/")

    source = Source(mirrored(files[0].path), files[0].located_text)
    folders = job.flags.include_dirs
    flags = replace(
        job.flags,
        include_dirs=(*map(mirrored, folders), *folders, files[0].path.absolute().parent),
        pre_includes=tuple(
            str(mirrored(Path(name))) if Path(name).is_absolute() else name
            for name in job.flags.pre_includes
        ),
    )
    includes = scan_includes(source, flags, job.cuda_dirs)
    return replace(job, source=source, flags=flags, includes=includes)


def _normal(path: Path) -> Path:
    return Path(os.path.normpath(path.absolute()))


def _without_errors(file: Source, log: str) -> Source:
    path = _normal(file.path)
    lines = {int(line) for name, line in _ERROR.findall(log) if _normal(Path(name)) == path}
    if not lines:
        return file
    text = file.text
    code = _NOT_CODE.sub(lambda found: _blank(found[0]), text)
    for start, end in _declarations(code):
        if _holds_any(code, start, end, lines) and not _DEVICE_CODE.search(code, start, end):
            text = text[:start] + _only_directives(text[start:end]) + text[end:]
    return replace(file, text=text)


def _holds_any(code: str, start: int, end: int, lines: Collection[int]) -> bool:
    first = code.count("\n", 0, start) + 1
    last = first + code.count("\n", start, end)
    return any(first <= line <= last for line in lines)


def _declarations(code: str) -> Iterator[tuple[int, int]]:
    """The span of each declaration at namespace scope."""
    start = depth = 0
    for found in re.finditer(r"\}(?:\s*;)?|[{;]", code):
        mark = found[0][0]
        if mark == "{" and not depth and _OPENS_SCOPE.fullmatch(code, start, found.start()):
            start = found.end()
        elif mark == "{":
            depth += 1
        elif mark == "}" and not depth:
            start = found.end()
        else:
            depth -= mark == "}"
            if not depth:
                yield found.end() - len(code[start : found.end()].lstrip()), found.end()
                start = found.end()


def _only_directives(text: str) -> str:
    """An `#if` may open inside a declaration and close outside it."""
    kept = _blank(text)
    for found in _DIRECTIVE.finditer(text):
        if "pragma" not in found[0]:
            kept = kept[: found.start()] + found[0] + kept[found.end() :]
    return kept


def _blank(text: str) -> str:
    return re.sub(r"[^\n]", " ", text)
