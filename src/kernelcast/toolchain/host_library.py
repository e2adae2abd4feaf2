"""Builds shared libraries for the host from C source, and keeps them in the cache."""

import os
import shlex
import shutil
from collections.abc import Mapping, Sequence

from kernelcast.errors import KernelcastError
from kernelcast.toolchain.cache import CacheEntry
from kernelcast.toolchain.process import run, scratch_folder


def build_host_library(soname: str, files: Mapping[str, bytes], flags: Sequence[str] = ()) -> bytes:
    """Compiles the `.c` files among `files`, which are given by name. `flags` may name the rest."""
    listed = [(name, content.hex()) for name, content in sorted(files.items())]
    entry = CacheEntry.of("host", soname, listed, flags, os.uname().machine)
    if stored := entry.read():
        return stored[0]
    with scratch_folder() as folder:
        for name, content in files.items():
            (folder / name).write_bytes(content)
        sources = [name for name in files if name.endswith(".c")]
        options = ["-shared", "-fPIC", "-O1", "-pthread", f"-Wl,-soname,{soname}", "-o", "built"]
        outcome = run([*_compiler(), *options, *sources, *flags], folder)
        if outcome.status:
            raise KernelcastError(
                f"the C compiler cannot build {soname}:\n{outcome.log[-1500:]}\n"
                "Set CC to a working gcc or clang."
            )
        library = (folder / "built").read_bytes()
    entry.write([library])
    return library


def _compiler() -> list[str]:
    for command in (shlex.split(os.environ.get("CC", "")), ["cc"], ["gcc"], ["clang"]):
        if command and shutil.which(command[0]):
            return command
    raise KernelcastError("there is no C compiler; install gcc, or name one in CC")
