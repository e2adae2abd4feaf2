"""`kernelcast annotate`, on source, a cubin and saved listings."""

import subprocess

import pytest
from kernels import EXAMPLES

from kernelcast.toolchain import list_kernels
from kernelcast.toolchain.locate import find_utility

SOURCE = """__global__ void horner(float* y, const float* x, int n) {
    float sum = 0;
#pragma unroll 1
    for (int i = threadIdx.x; i < n; i += 32)
        sum = (sum * x[i] + 1) * sum + 2;  // [bold] \x1b[31m
    y[blockIdx.x * blockDim.x + threadIdx.x] = sum;
}
__global__ void invert(float* y) { y[0] = 1 / y[1]; }
"""
FIGURES = ("address", "unit", "live_registers", "bank_conflict_cycles", "critical", "carried")


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    (path := tmp_path_factory.mktemp("annotate") / "horner.cu").write_text(SOURCE)
    path.with_suffix(".cubin").write_bytes(list_kernels(path, "sm_86")[0].cubin)
    return path


def saved(source, tool, *options):
    command = [find_utility(tool), *options, source.with_suffix(".cubin")]
    environment = {"PATH": str(find_utility("nvdisasm").parent)}
    return subprocess.check_output(command, text=True, env=environment)


def columns(document, names):
    """Without the padding after the last jump, which some listings leave out."""
    rows = (row for row in document["instructions"] if row["text"] != "NOP")
    return [[row[name] for name in names] for row in rows]


def test_with_no_launch_a_loop_is_timed_per_iteration(cli, source):
    document = cli.json(f"annotate {source} --kernel horner --gpu rtx-3090")
    loop, rows = document["regions"][0], document["instructions"]
    carried = [rows[index] for index in loop["carried_path"]["instructions"]]
    assert [(row["text"][:4], row["line"]) for row in carried] == [("FFMA", 5), ("FFMA", 5)]
    assert loop["carried_path"]["cycles"] == 8 and loop["pressure_cycles"]["fp32"] == 2
    assert loop["pressure_cycles"]["issue"] == len(loop["instructions"])
    assert loop["cycles"] > loop["critical_path"]["cycles"] > 32
    assert carried[0]["stall_cycles"]["global_memory"] > 10 and carried[0]["executions"] is None
    assert "// [bold] ?[31m" in cli.text(f"annotate {source} --kernel horner")


def test_a_launch_gives_executions_and_stalls(cli, source):
    line = (
        f"annotate {source} --kernel horner --gpu rtx-3090 --grid 82 --block 32 "
        "--arg f32[4096] --arg f32[320] --arg 320"
    )
    rows = cli.json(line)["instructions"]
    assert {row["executions"] for row in rows if row["text"].startswith("FFMA")} == {82 * 10}
    worst = max(rows, key=lambda row: row["stall_cycles"].get("global_memory", 0))
    assert worst["line"] == 5 and worst["critical"]
    assert "Loop at horner.cu:4" in cli.text(line)
    assert "S2R" in cli.run(f"{line} --all").out


@pytest.mark.parametrize("kernel", ["horner", "invert"])
@pytest.mark.parametrize(
    ("command", "encoding", "end"),
    [
        ("nvdisasm -hex -g", "utf-8", "\n"),
        ("nvdisasm -c -hex -plr", "utf-8-sig", "\r\n"),
        ("cuobjdump -sass", "utf-16", "\r\n"),
        ("nvdisasm", "utf-8", "\n"),
    ],
)
def test_a_saved_listing_gives_the_cubins_figures(
    cli, source, tmp_path, kernel, command, encoding, end
):
    (tmp_path / "k.txt").write_text(saved(source, *command.split()), encoding, newline=end)
    own = cli.json(f"annotate k.txt --kernel {kernel}")
    cubin = cli.json(f"annotate {source.with_suffix('.cubin')} --kernel {kernel}")
    encoded = command != "nvdisasm"
    names = (*FIGURES, *["stall_cycles"] * encoded, *["source"] * ("-g" in command))
    assert columns(own, names) == columns(cubin, names) and own["gpu"] == cubin["gpu"]
    notes = " ".join(own["notes"])
    assert ("no encodings" in notes) != encoded and ("-lineinfo" in notes) != ("-g" in command)


@pytest.mark.parametrize("launch", ["", "--grid 1 --block 32 --arg f32[32] --arg f32[32] --arg 32"])
def test_source_that_was_edited_since_the_build_is_not_shown(cli, tmp_path, launch):
    (file := tmp_path / "k.cu").write_text(SOURCE)
    (tmp_path / "k.cubin").write_bytes(list_kernels(file, "sm_86")[0].cubin)
    command = f"annotate k.cubin --kernel horner --all {launch}"
    file.write_text(SOURCE, newline="\r\n")
    assert "sum * x[i]" in cli.run(command).out
    file.write_text(SOURCE.replace("    float sum = 0;", "    float sum = 0;\n    sum += 7;"))
    text = " ".join(cli.run(command).out.split())
    assert "sum" not in text.replace("assum", "") and "cannot be read as it was built" in text


def test_banks_and_live_registers_of_known_code(cli, tmp_path):
    code = ["MOV R2, RZ", "MOV R4, RZ", "MOV R6, RZ", "FFMA R1, R2.reuse, R4.reuse, R6"]
    code += ["FFMA R3, R2, R4, R6", "STS [R1], R3", "EXIT"]
    lines = (f"/*{16 * index:04x}*/ {text} ;" for index, text in enumerate(code))
    (tmp_path / "k.sass").write_text("\n".join(["code for sm_86", "Function : k", *lines]))
    rows = cli.json("annotate k.sass")["instructions"]
    assert [row["bank_conflict_cycles"] for row in rows] == [0, 0, 0, 2, 0, 0, 0]
    assert [row["live_registers"] for row in rows] == [1, 2, 3, 4, 5, 2, 0]


def test_a_listing_for_several_architectures_gives_the_cards(cli, source, tmp_path):
    other = "code for sm_75\nFunction : _Z6hornerPfPKfi\n/*0000*/ EXIT ;\n"
    (tmp_path / "k.txt").write_text(other + saved(source, "cuobjdump", "-sass"))
    assert len(cli.json("annotate k.txt --gpu t4")["instructions"]) == 1
    assert cli.json("annotate k.txt --gpu rtx-3090 --kernel horner")["regions"][0]["depth"] == 1


@pytest.mark.parametrize(
    ("words", "part"),
    [
        ("k.txt", "2 kernels; choose one with --kernel"),
        ("k.txt --kernel horner --grid 1 --block 32", "is a listing"),
        ("k.txt --kernel horner --gpu t4", "holds code for sm_86"),
        ("old.txt", "no code for sm_70 or later"),
        ("missing.txt", "does not exist"),
        ("launches.toml", "launches.toml: cannot read it"),
    ],
)
def test_bad_input_is_explained(cli, source, tmp_path, words, part):
    (tmp_path / "k.txt").write_text(text := saved(source, "cuobjdump", "-sass"))
    (tmp_path / "old.txt").write_text(text.replace("_86", "_61").replace("SM86", "SM61"))
    assert part in cli.error(f"annotate {words}")


def test_a_listing_copied_from_a_terminal_or_a_page_gives_the_same(cli, source, tmp_path):
    (tmp_path / "k.txt").write_text(text := saved(source, "cuobjdump", "-sass"))
    copied = text.replace(" ", "\xa0").replace("FFMA", "\x1b[31mFFMA\x1b[0m")
    (tmp_path / "copied.txt").write_text(copied, "utf-8")
    own, original = (cli.json(f"annotate {name}.txt --kernel horner") for name in ("copied", "k"))
    assert own == original


def test_the_critical_path_goes_through_a_barrier(cli, tmp_path):
    code = ["LDG.E R2, [R4.64]", "STS [R0], R2", "BAR.SYNC 0x0", "LDS R3, [R1]", "EXIT"]
    lines = (f"/*{16 * index:04x}*/ {text} ;" for index, text in enumerate(code))
    (tmp_path / "k.sass").write_text("\n".join(["Function : k", *lines]))
    path = cli.json("annotate k.sass")["regions"][0]["critical_path"]
    assert path["instructions"] == [0, 1, 2, 3]


def test_a_deeper_loop_that_only_waits_is_not_the_hottest(cli):
    document = cli.json(f"annotate {EXAMPLES / 'wgmma_gemm.cu'} --gpu h100-sxm5-80gb")
    assert next(iter(document["regions"][0]["pressure_cycles"])) == "tensor"


def test_a_call_that_never_returns_is_a_jump(cli, tmp_path):
    code = ["FADD R0, R0, R1", "@P0 CALL.REL.NOINC 0x30", "BRA 0x0", "STS [R2], R0", "EXIT"]
    lines = (f"/*{16 * index:04x}*/ {text} ;" for index, text in enumerate(code))
    (tmp_path / "k.sass").write_text("\n".join(["Function : k", *lines]))
    regions = cli.json("annotate k.sass")["regions"]
    assert [region["instructions"] for region in regions] == [[0, 1, 2], [3, 4]]
