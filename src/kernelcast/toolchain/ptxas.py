"""Compiles PTX with ptxas, or with the copy of ptxas inside NVRTC."""

import json
import re
from dataclasses import replace
from pathlib import Path

from kernelcast.errors import CompileError, KernelcastError
from kernelcast.toolchain.binary import BuildOptions
from kernelcast.toolchain.cache import CacheEntry, fingerprint
from kernelcast.toolchain.flags import Flags, sort_flags
from kernelcast.toolchain.includes import Includes
from kernelcast.toolchain.locate import check_version, compiler_release, find_compiler
from kernelcast.toolchain.module import SCAFFOLD, Compilation, Module, cached_module
from kernelcast.toolchain.nvrtc import compile_with_nvrtc
from kernelcast.toolchain.process import run, scratch_folder
from kernelcast.toolchain.ptx import ptx_kernels, ptx_target
from kernelcast.toolchain.source import Source, encode
from kernelcast.toolchain.targets import Target

_INPUT = "input.ptx"
_FIRST_LINE = f"// {SCAFFOLD}first_line"


def compile_ptx(ptx: str, origin: str, card: Target, options: BuildOptions) -> Module:
    check_version(options.cuda)
    card.check_compiler(options.cuda)
    if not (written_for := ptx_target(ptx)):
        raise KernelcastError(
            f"{origin} has no .target line, so it is truncated or not PTX; generate it again"
        )
    if not written_for.compiles_for(card):
        raise KernelcastError(
            f"{origin} is PTX for {written_for}, which a card of {card} cannot run; "
            f"generate it again with -arch=compute_{card.number}, or choose another GPU"
        )
    target = str(card.with_all_features(options.cuda))
    flags = sort_flags(options).ptxas
    # ptxas refuses bytes beyond ASCII even in comments.
    ptx = re.sub(rb"[\x80-\xff]", lambda found: b"\\%o" % found[0][0], encode(ptx)).decode()
    if ptxas := find_compiler("ptxas", options.cuda):
        entry = CacheEntry.of("modules", "ptxas", ptx, fingerprint(ptxas), target, flags)
        module = cached_module(entry, lambda: _with_ptxas(ptxas, ptx, target, flags))
    else:
        module = _with_nvrtc(ptx, target, flags, options.cuda)
    if not module.cubin:
        too_new = "Unsupported .version" in module.log
        raise CompileError(
            f"{module.compiler} cannot compile {origin}:\n{module.log.replace(_INPUT, origin)}"
            + "\nChoose a newer compiler with --cuda, or upgrade it." * too_new
        )
    return module


def _with_ptxas(ptxas: Path, ptx: str, target: str, flags: tuple[str, ...]) -> Module:
    with scratch_folder() as folder:
        (folder / _INPUT).write_text(ptx + "\n")
        outcome = run([ptxas, f"-arch={target}", *flags, _INPUT, "-o", "out.cubin"], cwd=folder)
        cubin = b"" if outcome.status else (folder / "out.cubin").read_bytes()
    return Module(cubin, ptx, f"ptxas {compiler_release(ptxas)}", flags, outcome.log)


def _with_nvrtc(ptx: str, target: str, flags: tuple[str, ...], cuda: int) -> Module:
    """NVRTC takes no PTX, but passes inline assembly to its ptxas unread.

    The assembly closes the empty kernel that holds it, gives the PTX at file scope, and opens
    another for the final brace. Unlike nvJitLink, which compiles relocatable code with more
    registers, this gives the very instructions that ptxas does.
    """
    body = re.sub(r"(?m)^[ \t]*\.(version|target|address_size)\b.*", "", ptx)
    lines = [f"ret; }} {_FIRST_LINE}", *body.split("\n"), f".entry {SCAFFOLD}close() {{"]
    literals = "\n".join(json.dumps(line + "\n") for line in lines)
    source = f'extern "C" __global__ void {SCAFFOLD}open() {{ asm volatile({literals}); }}'
    passed = (*flags, *(f"--entry={kernel}" for kernel in ptx_kernels(ptx)))
    options = Flags(nvrtc=tuple(f"-Xptxas={flag}" for flag in passed))
    job = Compilation(Source(Path(_INPUT), source), target, cuda, options, Includes(), (), None)
    module = compile_with_nvrtc(job)
    offset = module.ptx.partition(_FIRST_LINE)[0].count("\n") + 1
    log = re.sub(
        r"application ptx input, line (\d+)",
        lambda found: f"{_INPUT}, line {int(found[1]) - offset}",
        module.log,
    )
    return replace(module, ptx=ptx, flags=flags, log=log, source_path=None)
