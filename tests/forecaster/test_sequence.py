"""`predict` with launch files, and with named, aliased and generated arguments."""

from pathlib import Path

import pytest

from kernelcast.forecaster import traces
from kernelcast.support import side_by_side, workers

SOURCE = """struct Job { int n; const float* from; float* to; };
__constant__ int limit;
__device__ int device_limit;
__global__ void copy(float* to, const float* from, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) to[i] = from ? from[i] : 0;
}
__global__ void chunk(float* x, int from) { x[from + blockIdx.x * 256 + threadIdx.x] *= 2; }
__global__ void job(Job j) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < j.n && i < limit + device_limit) j.to[i] = j.from[i];
}
"""
MIB = 1 << 20
TOP = """file = "k.cu"
kernel = "copy"
grid = "cdiv(N,256)"
block = 256
{settings}
[variables]
N = 262144
[buffers]
x = "f32[N]"
y = "f32[N]"
z = "f32[N]"
big = "f32[64*N]"
"""
TYPED = "predict k.cu --gpu rtx-3090 --kernel copy --grid 1024 --block 256"


@pytest.fixture
def command(cli):
    """Writes a launch file with these launches, and gives the command line for it."""
    Path("k.cu").write_text(SOURCE)

    def write(*launches, settings='cache = "cold"'):
        tables = "".join(f"[[launch]]\n{each}\n" for each in launches)
        Path("l.toml").write_text(TOP.format(settings=settings) + tables)
        return "predict l.toml --gpu rtx-3090"

    return write


def copy(to, source, name=None):
    return f'args = ["@{to}", "@{source}", "N"]' + (f'\nname = "{name}"' if name else "")


def read_mib(document):
    launches = [document["launches"][index] for index in document["order"]]
    return [round(each["counts"]["dram_read_bytes"] / MIB, 1) for each in launches]


def test_one_launch_is_forecast_as_if_it_were_typed(cli, command):
    from_file = cli.json(command(copy("y", "x"), settings=""))
    typed = cli.json(f"{TYPED} --arg f32[262144] --arg f32[262144] --arg 262144")
    assert {key: from_file[key] for key in typed} == typed
    assert cli.json("predict l.toml --gpu rtx-3090 --set N=512")["grid"] == [2, 1, 1]


def test_a_launch_finds_in_l2_what_the_one_before_left(cli, command):
    line = command(copy("y", "x"), copy("z", "y"), copy("z", "big"))
    assert read_mib(cli.json(line)) == [1, 0, 1]
    assert read_mib(cli.json(f"{line} --cache warm")) == [0, 0, 0]


def test_a_large_launch_in_between_evicts_it(cli, command):
    flush = 'grid = "N/4"\nargs = ["@big", "null", "64*N"]'
    assert read_mib(cli.json(command(copy("y", "x"), flush, copy("z", "y")))) == [1, 0, 1]


def test_parts_of_one_buffer_are_resident_apart(cli, command):
    line = command(copy("big+4*N", "big"), copy("y", "big+4*N"), copy("y", "big+8*N"))
    assert read_mib(cli.json(line)) == [1, 0, 1]


def test_so_are_parts_that_a_number_chooses(cli, command):
    line = command(*(f'kernel = "chunk"\nargs = ["@big", "{n}*N"]' for n in (5, 9, 5)))
    assert read_mib(cli.json(line)) == [1, 1, 0]


def test_input_and_output_in_one_buffer_both_take_room(cli, command):
    def moved(to):
        launch = f'args = ["{to}", "@big", "5*N"]\ngrid = "5*N//256"'
        return cli.json(command(launch, settings=""))["counts"]["dram_bytes"]

    assert moved("@big+20*N") == pytest.approx(10 * MIB, rel=0.05)
    assert moved("@big") == 0


def test_the_total_holds_each_launch_and_the_gaps(cli, command):
    launches = (copy("y", "x", "a"), 'name = "b"\nlibrary = "cublasSgemm"')
    stream = cli.json(line := command(*launches, settings='order = "5*(2*a b)"'))
    text = cli.text(line)
    graph = cli.json(command(*launches, settings='order = "5*(2*a b)"\nmode = "graph"'))
    (each,) = stream["launches"]
    assert each["count"] == 10 and stream["not_forecast"] == [{"name": "cublasSgemm", "count": 5}]
    assert stream["time_s"] == pytest.approx(each["time_s"] + 0.9 * each["total_s"] + 9 * 1.8e-6)
    assert stream["time_s"] - graph["time_s"] == pytest.approx(9 * (1.8e-6 - 0.9e-6))
    assert stream["counts"]["warp_instructions"] == 10 * each["counts"]["warp_instructions"]
    assert ", leaving out 5 calls (" in text.partition("\n")[0]
    assert "10 launches in a stream" in text and "not forecast" in text


def test_launches_that_differ_only_in_their_buffers_are_traced_once(cli, command, monkeypatch):
    traced, prepare = [], traces.prepare
    monkeypatch.setattr(traces, "prepare", lambda *given: traced.append(1) or prepare(*given))
    document = cli.json(command(copy("y", "x"), copy("z", "y"), settings="repeat = 5000"))
    assert len(document["order"]) == 10_000 and len(traced) == 1


def test_cards_and_sizes_are_compared_on_the_total(cli, command):
    alone = cli.json(line := command(copy("y", "x"), copy("z", "y")))
    first, _ = cli.json(f"{line} --gpu a40")["forecasts"]
    assert first["time_s"] == alone["time_s"] and len(first["launches"]) == 2
    assert "524" in cli.text(f"{line} --sweep N=262144,524288")


def test_raw_structs_and_symbols_reach_the_kernel(cli, command):
    job = (
        f'kernel = "job"\nargs = ["bytes({"00" * 24}, 0=i32(N), 8=@x, 16=@y+128)"]\n'
        'symbols = { limit = 64, device_limit = "i32[1]:fill(32)", other = 1 }'
    )
    document = cli.json(command(job))
    assert document["counts"]["global_store_sectors"] == 96 * 4 // 32
    (assumption,) = document["assumptions"]
    assert "no variable named other" in assumption


@pytest.mark.parametrize(
    ("launch", "settings", "message"),
    [
        (copy("y", "bigg"), "", "launch[1].args[2]: no buffer is named 'bigg'; did you mean"),
        (copy("y", "x+8*N"), "", "launch[1].args[2]: an offset of 2,097,152 is outside x"),
        ('args = { n = "M" }', "", "launch[1].args.n: "),
        ("args = { n = 1 }", "", "launch[1] (copy): copy got no argument for to, from"),
        ("grid = \"__import__('os').mkdir('ran')\"", "", "launch[1].grid: "),
        (copy("y", "x"), 'order = "cpy"', "order: no launch is named 'cpy'"),
        (copy("y", "x"), "repeat = 0", "repeat: it must be at least 1"),
        ('library = "cublasSgemm"', "", "launch: no kernel is launched"),
    ],
)
def test_a_mistake_is_reported_with_its_key(cli, command, launch, settings, message):
    assert f"l.toml: {message}" in cli.error(command(launch, settings=settings))
    assert not Path("ran").exists()


def test_a_launch_comes_from_the_file_or_from_the_options(cli, command):
    assert "leave out --block" in cli.error(f"{command(copy('y', 'x'))} --block 32")
    assert "--grid is missing" in cli.error("predict k.cu --gpu t4 --block 32")


def test_arguments_go_by_name_and_an_aliased_buffer_is_one_allocation(cli, command):
    line = f"{TYPED} --arg n=262144 --arg to=@x:f32[262144]"
    assert cli.json(f"{line} --arg from=null")["counts"]["global_load_sectors"] == 0
    assert "no parameter named 'form'" in cli.error(f"{line} --arg form=@x")
    large = f"{TYPED} --grid 4096 --arg n=1<<20 --arg @x:f32[1<<20]"
    assert cli.json(f"{large} --arg @x")["counts"]["dram_bytes"] == 0
    assert cli.json(f"{large} --arg f32[1<<20]")["counts"]["dram_bytes"] > 0


def test_an_access_outside_a_buffer_is_a_warning_with_its_line(cli, command):
    result = cli.run(f"{TYPED} --arg f32[1000] --arg f32[262144] --arg 262144")
    assert result.status == 0 and "warning: k.cu:6: an access falls outside to" in result.err
    assert result.out.splitlines()[1].startswith("Warning: k.cu:6")
    in_sequence = cli.run(command(copy("y", "x"), copy("y+4096", "x", "late")) + " --json")
    assert "warning: late: k.cu:6: an access falls outside to" in in_sequence.err


def test_an_assumption_of_several_launches_is_listed_once(cli, command):
    launch = 'name = "{}"\nargs = ["@x", "@y", "N"]\nsymbols = {{ other = 1 }}'
    (assumption,) = cli.json(command(*map(launch.format, "ab")))["assumptions"]
    assert assumption.startswith("a, b: ") and "no variable named other" in assumption


def test_workers_give_the_same_forecast_and_the_same_error(cli, command, monkeypatch):
    given = 'kernel = "job"\nargs = ["{N, f32[N]:fill(1), @z}"]\nsymbols = { limit = 1000 }'
    line = command(copy("y", "x"), 'kernel = "chunk"\nargs = ["@big", 64]', given, copy("z", "y"))
    alone, received, receive = cli.json(line), [], traces.received
    monkeypatch.setattr(workers, "usable_cores", lambda: 2)
    monkeypatch.setattr(side_by_side, "_PATIENCE_S", 0)
    monkeypatch.setattr(traces, "received", lambda *sent: received.append(1) or receive(*sent))
    assert cli.json(line) == alone and len(received) == 3
    too_large = copy("y", "x", "wide") + "\nblock = 2048"
    assert "launch[2] (wide)" in cli.error(command(copy("z", "y"), too_large))
