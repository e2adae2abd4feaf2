"""Commands of several processes: their order, their ranges, their input and their ends."""

import os
import sys

import pytest

from kernelcast import compare_runs
from kernelcast.capture import CaptureError, capture
from kernelcast.launch_files import read_launch_file

GPU = "h100-sxm"
PRELUDE = """
import multiprocessing, os, subprocess, sys, time
from kernelcast_guest import link

def fill(name):
    written = [("result", link.ask("allocate", size_bytes=4), "f32", [1], [1], 0)]
    link.tell("describe", number=0, name=name, kind="fill", reads=[], writes=written, settings={})
    link.tell("operator", number=0)
"""
STARTS_OTHERS = """
def work(done):
    fill("aten::worker")
    done.set()
    time.sleep(60)

link.later("enter_range", name="step")
subprocess.run(sys.argv[1])
fill("aten::before")
os.system(sys.argv[1])
forks = multiprocessing.get_context("fork")
worker = forks.Process(target=work, args=[done := forks.Event()])
worker.start(), done.wait(), worker.terminate(), worker.join()
fill("aten::last")
os.execvp("true", ["true"])
"""


def script(folder, text):
    (path := folder / "script.py").write_text(PRELUDE + text)
    return path


def test_work_keeps_its_order_and_a_range_its_own_processes(classifier, output):
    line = f"{sys.executable} {script(output.parent, STARTS_OTHERS)} {classifier}; {classifier}"
    captured = capture(["sh", "-c", line], GPU, output, range_name="step")
    assert (len(captured.launches), captured.operators) == (18, 3)
    order = " ".join(read_launch_file(output).order.replace("|", "").split())
    assert order == (
        "to_device to_device.2 3*(gather wgmma_gemm scale) before "
        "to_device to_device.2 3*(gather.2 wgmma_gemm.2 scale.2) worker last"
    )


def test_first_keeps_operators_and_copies_and_leaves_timers_alone(output):
    text = """
for name in "aab":
    fill(f"aten::{name}")
    link.tell("copy", kind="to_host", size_bytes=8, pinned=True, waits=True)

def time_of(count):
    link.ask("begin_trial")
    for _ in range(count):
        fill("aten::a")
    return link.ask("end_trial", cache="warm")

assert time_of(2) > time_of(1)
"""
    command = [sys.executable, script(output.parent, text)]
    assert capture(command, GPU, output, first=1).operators == 2
    assert read_launch_file(output).order == "a to_host | b"
    with pytest.raises(CaptureError, match="choose among PyTorch's operators with --range"):
        capture(command, GPU, output, skip=1)


@pytest.mark.parametrize("is_pipe", [False, True])
def test_each_card_gets_the_same_input(tmp_path, is_pipe):
    path = script(tmp_path, "for _ in sys.stdin:\n    fill('aten::a')")
    given, writing = os.pipe() if is_pipe else (own := os.memfd_create("input"), os.dup(own))
    os.write(writing, b"1\n2\n3\n")
    os.close(writing)
    if not is_pipe:
        os.lseek(given, 0, os.SEEK_SET)
    before = os.dup(0)
    os.dup2(given, 0)
    try:
        compare_runs([sys.executable, path], ["t4", "l4"], tmp_path / "l.toml")
    finally:
        os.dup2(before, 0)
        os.close(before)
        os.close(given)
    assert [len(read_launch_file(x).launches) for x in tmp_path.glob("l.*.toml")] == [3, 3]


def test_python_that_ignores_the_guest_is_refused_only_where_it_needs_it(classifier, output):
    pytest.importorskip("triton")
    line = f"{sys.executable} -I -c pass && {sys.executable} -W ignore -uE -c 'import triton'"
    with pytest.raises(CaptureError, match="runs with -E"):
        capture(["sh", "-c", f"{line}; {classifier}"], GPU, output)
