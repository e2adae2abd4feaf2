"""What a new user meets first: the wheel, doctor, completion, and a launch that is half given."""

import os
import shlex
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest

from kernelcast.cli import progress
from kernelcast.toolchain.cache import CacheEntry
from kernelcast.toolchain.host_code import stub_folder

ROOT = Path(__file__).parents[2]
SOURCES = {
    path.relative_to(ROOT / "src")
    for path in (ROOT / "src" / "kernelcast").rglob("*")
    if path.is_file() and "__pycache__" not in path.parts
}


def test_the_packaging_patterns_cover_every_data_file():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
    patterns = ["*.py", *settings["tool"]["setuptools"]["package-data"]["*"]]
    assert [path for path in SOURCES if not any(map(path.match, patterns))] == []


@pytest.mark.skipif("KERNELCAST_WHEEL" not in os.environ, reason=".ci/run builds the wheel")
def test_the_wheel_holds_every_file():
    with zipfile.ZipFile(os.environ["KERNELCAST_WHEEL"]) as wheel:
        assert SOURCES - set(map(Path, wheel.namelist())) == set()


def test_the_examples_are_copied_and_replace_nothing(cli):
    assert "'kernelcast examples'" in cli.error("inspect examples/copy.cu")
    copied = cli.json("examples")["copied"]
    assert {"examples/train.py", "examples/case_study/kmeans.cu"} < set(copied)
    assert all(Path(each).read_bytes() == (ROOT / each).read_bytes() for each in copied)
    Path("examples/copy.cu").write_text("mine")
    Path("examples/train.py").unlink()
    assert cli.json("examples")["copied"] == ["examples/train.py"]
    assert Path("examples/copy.cu").read_text() == "mine"
    assert "not a writable folder" in cli.error("examples examples/copy.cu")


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("KERNELCAST_CACHE", str(tmp_path / "cache"))
    monkeypatch.setitem(sys.modules, "pyopencl", None)
    return tmp_path / "cache"


def test_doctor_shows_the_parts(cli, cache):
    found = cli.json("doctor")
    assert found["ready"]
    assert all(Path(tool["path"]).exists() for tool in found["toolchain"] if tool["required"])
    assert {"nvcc", "triton"} <= {extra["name"] for extra in found["extras"]}
    assert found["devices"][-1]["problem"] == "needs the 'opencl' extra"
    files = [path for path in cache.rglob("*") if path.is_file()]
    assert found["cache"]["size_bytes"] == sum(path.stat().st_size for path in files) > 0
    assert cli.run("doctor").out.startswith("Ready to forecast\n")


def test_doctor_reports_a_broken_compiler(cli, cache, monkeypatch):
    Path("libnvrtc.so.13").write_text("not a library")
    monkeypatch.setenv("KERNELCAST_NVRTC", "libnvrtc.so.13")
    result = cli.run("doctor")
    assert result.status == 1
    assert result.out.startswith("Not ready to forecast: see NVRTC 13\n")


def test_clearing_removes_only_kernelcasts_entries(cli, cache, tmp_path):
    CacheEntry.of("modules", 1).write([b"code"])
    stub_folder(["torch/extension.h"])
    (cache / "native").mkdir()
    (cache / "native" / f"_replay-{'0' * 24}.o").write_bytes(b"code")
    hashed = f"ab/{'c' * 62}"
    others = ["notes.txt", "modules/mine.py", "native/main.o", f"objects/{hashed}"]
    others += [f"modules/{hashed}", f"builds/{hashed}/file", f"../linked/{hashed}/file"]
    for name in others:
        (cache / name).parent.mkdir(parents=True, exist_ok=True)
        (cache / name).write_text("mine")
    (cache / "device-code").symlink_to(tmp_path / "linked")
    assert cli.json("doctor --clear-cache")["removed"]["entries"] == 3
    assert all((cache / name).read_text() == "mine" for name in others)
    assert not (cache / "stubs").exists() and CacheEntry.of("modules", 1).read() is None
    assert cli.json("doctor --clear-cache")["removed"]["entries"] == 0


_BASH = (
    'eval "$(kernelcast completion bash)"; COMP_WORDS=($LINE); '
    "COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _kernelcast_completion kernelcast; "
    'printf "%s\\n" "${COMPREPLY[@]}"'
)


@pytest.mark.parametrize(
    ("shell", "line", "expected"),
    [
        ("bash", "pr", "predict profile"),
        ("bash", "scale ex", "explain"),
        ("bash", "predict k.cu --gpu h1", "h100-nvl h100-pcie h100-sxm"),
        ("fish", "profile x.csv --to h1", "h100-nvl h100-pcie h100-sxm"),
    ],
)
def test_a_shell_completes(shell, line, expected):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    script = _BASH if shell == "bash" else "kernelcast completion fish | source; complete -C $LINE"
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    environment = {**os.environ, "PATH": path, "LINE": f"kernelcast {line}"}
    done = subprocess.run([shell, "-c", script], env=environment, capture_output=True, text=True)
    assert done.stdout.split() == expected.split(), done.stderr


@pytest.mark.parametrize("command", ["predict", "advise", "what-if", "tune --param B=1,2"])
def test_a_missing_shape_shows_the_signature(cli, saxpy, command):
    message = cli.error(f"{command} {saxpy} --gpu t4")
    assert message.startswith("--grid is missing, and so is --block.")
    assert "saxpy(float* y, float const* x, float a, int n)" in message


def test_the_suggested_launch_runs(cli, saxpy):
    suggestion = cli.error(f"predict {saxpy} --gpu t4").partition("sizes:\n")[2]
    words = shlex.join(shlex.split(suggestion.replace("\\\n", "")))
    assert cli.json(f"predict {saxpy} --gpu t4 {words}")["time_s"] > 0


def test_a_missing_card_shows_the_choices(cli, saxpy):
    assert "rtx-3090" in cli.error(f"predict {saxpy}")


def test_a_log_gets_progress_only_from_a_long_run(capsys, monkeypatch):
    now = [0.0]
    monkeypatch.setattr(progress.time, "monotonic", lambda: now[0])
    with progress.progress("Working") as report:
        for done in range(11):
            now[0] = float(done)
            report(done, 10)
    assert capsys.readouterr().err == "Working: 5 of 10, about 0:00:05 left\nWorking: 10 of 10\n"
