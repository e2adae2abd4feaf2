"""The reader, the writer and the order's text."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernelcast.errors import KernelcastError
from kernelcast.launch_files import (
    KernelEntry,
    LaunchFile,
    LaunchFileError,
    LibraryEntry,
    bytes_text,
    compact_order,
    expand_order,
    read_launch_file,
    write_launch_file,
)

RUNS = {name: [index] for index, name in enumerate("abc")}
ONE = 'file = "k.cu"\ngrid = 1\n'


@given(st.lists(st.tuples(st.text("abc", min_size=1, max_size=4), st.integers(1, 4)), max_size=6))
def test_a_compact_order_expands_to_the_same_launches(parts):
    names = list("".join(text * times for text, times in parts))
    assert expand_order(compact_order(names), RUNS, int) == [RUNS[name][0] for name in names]


def test_a_training_loop_takes_one_line():
    assert compact_order(list("a" + "bcc" * 12) * 300) == "300*(a 12*(b 2*c))"


@pytest.mark.parametrize("text", ["a*3", "2*(a", "a)", "2*3*a", "d", "9999*(9999*a)", "a;b"])
def test_a_malformed_order_is_refused(text):
    with pytest.raises(KernelcastError):
        expand_order(text, RUNS, lambda count: int(count) if count.isdigit() else 1)


def test_what_is_written_reads_back(tmp_path):
    args = (bytes_text(bytes(80), {8: "@x+16"}), 1.5, "n=3")
    kernel = KernelEntry("a", 'odd "name".cu', (4, "N"), 32, args, symbols={"ns::c": "c.npy"})
    content = LaunchFile(
        (kernel, LibraryEntry("b", "cublasSgemm", 2)), "a b", {"x": "f32[N]"}, {"N": 4}, "graph"
    )
    write_launch_file(tmp_path / "l.toml", content, {"c.npy": np.arange(3)})
    assert read_launch_file(tmp_path / "l.toml") == content
    assert np.load(tmp_path / "c.npy").tolist() == [0, 1, 2]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_files_saved_on_windows_are_read(tmp_path, encoding):
    (path := tmp_path / "l.toml").write_text(ONE + 'notes = ["5 µs"]', encoding, newline="\r\n")
    assert read_launch_file(path) == LaunchFile((KernelEntry("k", "k.cu", 1),), notes=("5 µs",))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("format_version = 2", "format_version: this kernelcast reads version 1"),
        ("", "launch: there is none"),
        ("grid = ", "not valid TOML"),
        (ONE + 'mode = "queue"', "mode: expected stream or graph"),
        (ONE + "[[launch]]\nblok = 1", "launch[1].blok: unknown key; did you mean 'block'?"),
        (ONE + '[[launch]]\norder = "k"', "launch[1].order: unknown key; it belongs at the top"),
        (ONE + "[[launch]]\nargs = [1, [2]]", "launch[1].args[2]: expected a number"),
        (ONE + "[buffers]\nx = 4", "buffers.x: expected text"),
        ('[[launch]]\nfile = "k.cu"', "launch[1].grid: it is missing"),
        (ONE + '[[launch]]\nname = "a"\n' * 2, "launch[2].name: another launch"),
    ],
)
def test_a_mistake_is_reported_with_its_key(tmp_path, text, message):
    (path := tmp_path / "l.toml").write_text(text)
    with pytest.raises(LaunchFileError) as raised:
        read_launch_file(path)
    assert str(raised.value).startswith(str(path)) and message in str(raised.value)
