"""The build cache: what invalidates it, and that no fault in it changes an answer."""

import os
import random
import subprocess
import sys
from pathlib import Path

import pytest

from kernelcast.errors import KernelcastError
from kernelcast.toolchain import BuildOptions, build, list_kernels
from kernelcast.toolchain.cache import CacheEntry
from kernelcast.toolchain.cache_contents import cache_usage

KERNEL = "__global__ void k(int* x) { __shared__ int s[N]; s[*x] = 1; *x = s[x[1]]; }\n"


@pytest.fixture
def cache(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    monkeypatch.setenv("KERNELCAST_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def write(path: Path, text: str) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def value_of_n(path: Path, options: BuildOptions) -> int:
    (kernel,) = list_kernels(path, "sm_86", options)
    return kernel.shared_bytes // 4


@pytest.mark.parametrize(
    ("directive", "flags"),
    [
        ('#include "outer.h"', ()),
        ("# /* why */ include \\\n <n.h>", ()),
        ('#define HEADER "n.h"\n#include HEADER', ()),
        ("#include HEADER", ("-DHEADER=<n.h>",)),
        ("#define TEXT(x) #x\n#include TEXT(n.h)", ()),
        ("", ("-include", "n.h")),
    ],
)
def test_headers_are_in_the_key(tmp_path: Path, directive: str, flags: tuple[str, ...]) -> None:
    path = write(tmp_path / "k.cu", f"{directive}\n{KERNEL}")
    write(tmp_path / "outer.h", '#include "n.h"')
    options = BuildOptions(include_dirs=(tmp_path / "near", tmp_path / "far"), flags=flags)
    for folder, value in (("far", 10), ("far", 20), ("near", 30)):
        write(tmp_path / folder / "n.h", f"#define N {value}\n")
        assert value_of_n(path, options) == value


def test_header_that_shadows_one_that_cuda_includes(tmp_path: Path) -> None:
    source = f"#include <cuda/std/climits>\n#ifndef N\n#define N 10\n#endif\n{KERNEL}"
    path, options = write(tmp_path / "k.cu", source), BuildOptions(include_dirs=(tmp_path,))
    assert value_of_n(path, options) == 10
    inner = "cuda/std/detail/__config"
    write(tmp_path / inner, f"#define N 20\n#include_next <{inner}>\n")
    assert value_of_n(path, options) == 20


def test_source_and_defines_are_in_the_key(tmp_path: Path) -> None:
    path = write(tmp_path / "k.cu", KERNEL)
    assert [value_of_n(path, BuildOptions({"N": n})) for n in ("10", "20")] == [10, 20]
    write(path, KERNEL.replace("[N]", "[N + 1]"))
    assert value_of_n(path, BuildOptions({"N": "10"})) == 11


def test_damaged_or_unwritable_cache(cache: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    path = write(cache.parent / "k.cu", KERNEL.replace("[N]", "[10]"))
    expected = build(path, "sm_86")
    first, second, third = (entry for entry in sorted(cache.rglob("*")) if entry.is_file())
    first.write_bytes(second.read_bytes())
    second.write_bytes(second.read_bytes()[:-9])
    flipped = bytearray(third.read_bytes())
    flipped[len(flipped) // 2] ^= 1
    third.write_bytes(flipped)
    assert build(path, "sm_86") == expected
    monkeypatch.setenv("KERNELCAST_CACHE", str(path / "below a file"))
    assert build(path, "sm_86") == expected


def test_concurrent_builds_then_a_light_warm_one(cache: Path) -> None:
    path = write(cache.parent / "k.cu", KERNEL.replace("[N]", "[10]"))
    script = f"""
import pathlib, sys
from kernelcast.toolchain import build
kernel = build(pathlib.Path({str(path)!r}), "sm_86")
heavy = ("ctypes", "elftools", "numpy", "subprocess")
print(kernel.shared_bytes, [name for name in heavy if name in sys.modules])
"""
    command = [sys.executable, "-c", script]
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(3)]
    assert [process.communicate()[0][:3] for process in processes] == ["40 "] * 3
    assert subprocess.check_output(command, text=True) == "40 []\n"


def test_a_debug_build_does_not_change_later_builds(tmp_path):
    script = (
        "import sys\n"
        "from kernelcast.toolchain import BuildOptions, compile_source\n"
        "source = '''struct Pair { int each[2]; };\n"
        "__global__ void pick(int* out, const __grid_constant__ Pair pair) {\n"
        "    out[threadIdx.x] = pair.each[threadIdx.x & 1]; }'''\n"
        "for flags in sys.argv[1:]:\n"
        "    binary = compile_source(source, 'sm_86', None, BuildOptions(flags=(flags,)))\n"
        "print(binary.listing)\n"
    )

    def last_listing(*builds):
        environment = {**os.environ, "KERNELCAST_CACHE": str(tmp_path / str(len(builds)))}
        command = [sys.executable, "-c", script, *builds]
        return subprocess.check_output(command, env=environment, text=True)

    assert last_listing("-G", "-DPLAIN") == last_listing("-DPLAIN")


def test_beyond_its_limit_the_cache_drops_what_was_used_longest_ago(cache, monkeypatch) -> None:
    monkeypatch.setenv("KERNELCAST_CACHE_MIB", "1")
    used, measured = CacheEntry.of("modules", "used"), CacheEntry.of("symbolic-times-1", 0)
    used.write([b"often"]), measured.write([b"dear"])
    old, busy = (CacheEntry.of("stubs", n).folder({Path("a.h"): b"a"}) for n in range(2))
    foreign = write(cache / "modules" / "ab" / ("c" * 62), "another program's")
    for path in (measured.path, old, foreign):
        os.utime(path, (0, 0))
    entries, chance = [CacheEntry.of("listings", n) for n in range(400)], random.Random(0)
    for entry in entries:
        entry.write([chance.randbytes(10_000)])
        assert used.read() == [b"often"]
    assert 0.7 * 2**20 < cache_usage().size_bytes < 1.2 * 2**20
    assert not any(entry.read() for entry in entries[:250]) and all(x.read() for x in entries[-50:])
    assert measured.read() and busy.is_dir() and foreign.is_file() and not old.exists()


@pytest.mark.parametrize("limit", ["0", "4GB", "-1", "1.5"])
def test_a_limit_that_is_no_size_is_named(cache, monkeypatch, limit) -> None:
    monkeypatch.setenv("KERNELCAST_CACHE_MIB", limit)
    with pytest.raises(KernelcastError, match=f"KERNELCAST_CACHE_MIB is '{limit}'"):
        CacheEntry.of("modules", 0).write([b""])
