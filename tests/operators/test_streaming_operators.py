"""The time of fills, copies and elementwise operators, and their entries in launch files."""

from dataclasses import replace

import pytest

from kernelcast import load_gpu, predict
from kernelcast.cli import main
from kernelcast.launch_files import (
    LaunchFile,
    LaunchFileError,
    LibraryEntry,
    Operand,
    read_launch_file,
    write_launch_file,
)
from kernelcast.operators.streams import stream_of
from kernelcast.operators.tensors import touched_bytes

GPU, SIDE = load_gpu("a100-sxm4-80gb"), 1 << 14


def tensor(buffer, shape=(SIDE, SIDE), strides=None, name="self"):
    return Operand(name, buffer, "f32", shape, strides or (shape[1], 1))


def mapping(*reads, to, name="a", library="aten::add"):
    return LibraryEntry(name, library, reads=reads, writes=(to,), kind="elementwise")


@pytest.fixture
def written(tmp_path):
    def write(*entries, **settings):
        write_launch_file(path := tmp_path / "l.toml", LaunchFile(entries, **settings))
        return path

    return write


def test_a_large_one_runs_at_the_cards_bandwidth(written):
    x = tensor("x")
    forecast = predict(written(mapping(x, x, to=tensor("y"))), GPU)
    assert forecast.counts.dram_read_bytes == forecast.counts.dram_write_bytes == 4 * SIDE**2
    assert 1 < forecast.time_s / (8 * SIDE**2 / GPU.dram_mixed_bytes_per_s) < 1.03
    assert forecast.limiter == "dram" and GPU.power.idle_w < forecast.power_w < GPU.power_limit_w
    assert forecast.time_range_s[0] < forecast.time_s < forecast.time_range_s[1]


def test_one_finds_in_l2_what_the_last_wrote(written):
    x, y = (tensor(name, (1024, 1024)) for name in "xy")
    path = written(mapping(x, to=y), mapping(y, to=y, name="b"), cache="cold")
    first, second = predict(path, GPU).launches
    assert (first.resident_share, second.resident_share) == (0, 1)
    assert second.forecast.counts.dram_bytes == 0 and second.total_s < first.total_s


@pytest.mark.parametrize(
    ("shape", "strides", "wanted"),
    [
        ((64, 64), (1, 64), 4 * 64 * 64),
        ((64, 64), (0, 1), 4 * 64),
        ((64, 32), (64, 2), 4 * 64 * 64),
        ((64, 1), (64, 1), 32 * 64),
        ((64, 16), (64, 1), 4 * 16 * 64),
    ],
)
def test_strides_decide_the_sectors(shape, strides, wanted):
    assert touched_bytes(tensor("x", shape, strides)) == wanted


def test_a_transposed_input_asks_for_a_sector_an_element(written):
    plain, turned = (mapping(tensor("x", strides=s), to=tensor("y")) for s in (None, (1, SIDE)))
    assert stream_of(turned).asked_read_bytes == 8 * stream_of(plain).asked_read_bytes
    assert predict(written(turned), GPU).time_s > 1.3 * predict(written(plain), GPU).time_s


def test_long_lists_take_several_launches():
    own, other = (
        [tensor(f"{k}{n}", (1, 8), name=k) for n in range(100)] for k in ("self", "other")
    )
    entry = LibraryEntry(
        "a", "aten::_foreach_add_", 1, (*own, *other), tuple(own), (), "elementwise"
    )
    stream = stream_of(entry)
    assert (stream.elements, stream.blocks, stream.launches) == (800, 100, 2)


def test_an_entry_is_read_as_it_was_written(written):
    settings = ("stride", (2, 2)), ("approximate", 'a "b"'), ("alpha", 1e-9), ("tf32", True)
    entry = mapping(replace(tensor("x"), offset=3), to=tensor("y"))
    entry = replace(entry, settings=settings, line="a b.py:3", module="Net.fc", backward=True)
    assert read_launch_file(written(entry)).launches == (entry,)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[16384, 1]", "[1]", r"reads\[1\].strides: give one for each"),
        ("[16384, 1]", "[-1, 1]", r"strides\[1\]: expected a whole number from 0"),
        ("[16384, 16384]", "[0, 1]", r"reads\[1\].shape"),
        ('"f32"', '"float"', "dtype: expected"),
        ('buffer = "x", ', "", "buffer: it is missing"),
        ("writes", "settings = { a = {} }\nwrites", "settings.a: expected"),
        ("writes", "#", "writes: it is missing"),
    ],
)
def test_a_mistake_is_named(written, old, new, message):
    path = written(mapping(tensor("x", name="a"), to=tensor("y", (2, 2))))
    path.write_text(path.read_text().replace(old, new, 1))
    with pytest.raises(LaunchFileError, match=message):
        read_launch_file(path)


@pytest.mark.parametrize("command", ["annotate", "what-if"])
def test_features_of_kernels_say_that_there_is_none(written, capsys, command):
    path = written(mapping(tensor("x"), to=tensor("y")))
    assert main([command, str(path), "--gpu", GPU.id]) == 2
    assert "only libraries' operators" in " ".join(capsys.readouterr().err.split())


def reduction(library, *reads, to=None, **settings):
    writes, settings = (to,) * bool(to), tuple(settings.items())
    return LibraryEntry(
        "r", library, reads=reads, writes=writes, settings=settings, kind="reduction"
    )


@pytest.mark.parametrize("to", [tensor("y", (1, 1)), None])
def test_a_reduction_reads_its_tensor_once(written, to):
    forecast = predict(written(reduction("aten::sum", tensor("x"), to=to)), GPU)
    assert 1 < forecast.time_s / (4 * SIDE**2 / GPU.dram_bytes_per_s) < 1.04


@pytest.mark.parametrize(("row", "passes"), [(1 << 10, 1), (1 << 18, 3)])
def test_softmax_reads_again_the_rows_that_leave_the_chip(written, row, passes):
    x, y = (tensor(name, (SIDE**2 // row, row)) for name in "xy")
    forecast = predict(written(reduction("aten::_softmax", x, to=y, dim=-1)), GPU)
    assert forecast.counts.dram_read_bytes == passes * 4 * SIDE**2


def test_a_reduction_over_a_list_reads_all_of_it_and_one_of_doubles_needs_their_unit(written):
    listed = reduction("aten::_foreach_norm", tensor("x"), tensor("y"))
    assert 1 < predict(written(listed), GPU).time_s / (8 * SIDE**2 / GPU.dram_bytes_per_s) < 1.04
    x, y = (replace(tensor(name, (SIDE, 1024)), dtype="f64") for name in "xy")
    assert predict(written(reduction("aten::_softmax", x, to=y)), "l4").utilisation["fp64"] > 0.3


def test_a_reduction_needs_something_to_read(tmp_path):
    (path := tmp_path / "l.toml").write_text(
        '[[launch]]\nlibrary = "aten::sum"\nkind = "reduction"'
    )
    with pytest.raises(LaunchFileError, match="reads: it is missing"):
        read_launch_file(path)


def test_overlapping_views_are_in_l2_at_most_wholly(written):
    views = [replace(tensor("x", (512, 512)), offset=n) for n in range(3)]
    entries = mapping(*views, to=tensor("y", (512, 512))), mapping(views[0], to=views[0], name="b")
    assert predict(written(*entries), GPU).launches[1].resident_share == 1
