"""What shows only in a process of its own: imports, terminals, pipes and signals."""

import json
import os
import pty
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import kernelcast

COMMAND = (sys.executable, "-m", "kernelcast")
OCCUPANCY = "occupancy --gpu t4 --block 256 --registers 32"


def modules_loaded_by(line):
    script = "import sys, kernelcast.cli as c; assert c.main() == 0; print(*sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", script, *shlex.split(line)], capture_output=True, check=True
    )
    return set(done.stdout.decode().splitlines()[-1].split())


@pytest.mark.parametrize("line", ["--help", "gpus", OCCUPANCY])
def test_light_commands_load_no_numpy(line):
    assert not modules_loaded_by(line) & {"numpy", "rich"}


def test_a_warm_forecast_loads_nothing_heavy(cli, saxpy_launch):
    cli.json(saxpy_launch)
    heavy = {"numba", "scipy", "matplotlib", "rich", "pydantic", "elftools", "numpy.ma"}
    unused = "operators", "forecaster.sequence", "launch_files.reader", "toolchain.triton.host"
    assert not modules_loaded_by(saxpy_launch) & {*heavy, *(f"kernelcast.{x}" for x in unused)}


def test_the_installed_script():
    script = Path(sys.executable).with_name("kernelcast")
    version = subprocess.run([script, "--version"], capture_output=True, text=True, check=True)
    assert version.stdout == f"kernelcast {kernelcast.__version__}\n"
    refused = subprocess.run([script, "gpus", "none", "--json"], capture_output=True)
    assert refused.returncode == 2
    assert "unknown GPU" in json.loads(refused.stdout)["error"]


@pytest.mark.parametrize(("no_color", "styled"), [("", True), ("1", False)])
def test_a_terminal_gets_bold_unless_no_color(no_color, styled):
    ours, theirs = pty.openpty()
    environment = {**os.environ, "TERM": "xterm", "NO_COLOR": no_color}
    subprocess.run([*COMMAND, *OCCUPANCY.split()], stdout=theirs, env=environment, check=True)
    shown = os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)
    assert b"4 blocks" in shown
    assert (b"\x1b[1m" in shown) == styled


def test_a_closed_pipe_is_not_an_error():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*COMMAND, "gpus"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, b"")


def test_ctrl_c_ends_quietly(tmp_path):
    os.mkfifo(source := tmp_path / "kernel.cu")
    process = subprocess.Popen(
        [*COMMAND, "predict", source, "--gpu=t4", "--grid=1", "--block=1"],
        stderr=subprocess.PIPE,
        # A shell starts its background jobs with the signal ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    with source.open("w"):  # returns once the command is waiting for the source
        process.send_signal(signal.SIGINT)
    _, errors = process.communicate(timeout=60)
    assert (process.returncode, errors) == (130, b"")


@pytest.mark.parametrize(("command", "threads"), [("predict", "1"), ("run", "None")])
def test_only_commands_that_start_no_program_limit_blas(monkeypatch, command, threads):
    monkeypatch.delenv("OPENBLAS_NUM_THREADS", raising=False)
    code = "import os, kernelcast.cli as c; c.main(); print(os.getenv('OPENBLAS_NUM_THREADS'))"
    printed = subprocess.check_output([sys.executable, "-c", code, command, "--help"], text=True)
    assert printed.split()[-1] == threads
