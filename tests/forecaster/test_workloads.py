"""What `predict` says of a script's launch file: text, JSON, cards, the timeline and the report."""

import json
import os
import re
import time
from pathlib import Path

import browser
import pytest
from training_files import GIB, GPU, PREDICT, operator, write

import kernelcast
from kernelcast.forecaster.view import trace_events
from kernelcast.forecaster.view.forecast import forecast_document, forecast_text
from kernelcast.support.documents import to_json
from kernelcast.support.terminal import duration

MARKUP = "<img src=x onerror=alert(1)>"


def words(text):
    return " ".join(text.split())


def test_a_scripts_answer_is_its_step(cli):
    write()
    text, document = cli.text(PREDICT), cli.json(PREDICT)
    step = document["step"]
    assert text.startswith(f"{duration(step['time_s'])} a step (80% range ")
    whole, setup = duration(document["time_s"]), duration(step["setup_s"])
    assert f"Whole run {whole}: {setup} of set-up, then 5 steps" in words(text)
    assert "Memory 1 GiB at its peak, 1% of the card's 80 GiB" in words(text)
    assert re.search(r"^mul +12 ", text, re.M) and re.search(r"^Net\.h\.\*\.tanh +8 ", text, re.M)
    assert re.search(r"^train\.py:5 +16 ", text, re.M)
    assert "zero_" not in text and "Warning" not in text and "leaving out" not in text
    assert "modelled from their shapes" in text and "a typical server" in words(text)
    assert document["time_s"] == pytest.approx(step["setup_s"] + 5 * step["time_s"], rel=0.02)
    assert "launches" not in step and "timeline" not in document
    assert (document["peak_memory_bytes"], document["fits"]) == (GIB, True)


def test_without_a_step_the_answer_is_the_total(cli):
    write(whole=False, extra="sync")
    document = cli.json(PREDICT)
    assert document["step"] is None
    assert cli.text(PREDICT).startswith(f"{duration(document['time_s'])}, leaving out 5 calls (")


def test_each_split_holds_every_launch_once(cli):
    write()
    total, document = kernelcast.predict("l.toml", GPU), cli.json(PREDICT)
    for forecast, keys in ((total, document), (total.step.forecast, document["step"])):
        for name, rows in vars(kernelcast.time_split(forecast)).items():
            times_s = [each.total_s for each in rows]
            assert times_s == sorted(times_s, reverse=True)
            assert sum(times_s) == pytest.approx(sum(each.total_s for each in forecast.launches))
            assert sum(each.count for each in rows) == len(forecast.order)
            assert keys[name] == list(map(vars, rows))
    shallow = {each.name: each for each in kernelcast.time_split(total, 2).by_module}
    assert shallow.keys() == {"Net.h", "Optimizer.step", None}
    assert shallow["Net.h"].backward_s == pytest.approx(shallow["Net.h"].total_s / 2, rel=0.1)
    with pytest.raises(kernelcast.KernelcastError, match="module_depth"):
        kernelcast.time_split(total, 0)


@pytest.mark.usefixtures("cli")
def test_only_siblings_that_do_the_same_are_joined():
    kinds = enumerate(["mul", "tanh"] * 2 + ["mul", "exp", "mul"])
    Path("l.toml").write_text("".join(operator(f"a{n}", x, f"S.{n}", 1, 64) for n, x in kinds))
    modules = kernelcast.time_split(kernelcast.predict("l.toml", GPU)).by_module
    assert {x.name: x.count for x in modules} == {"S.{0,2,..,6}": 4, "S.{1,3}": 2, "S.5": 1}


def test_the_wait_for_the_host_has_a_row_and_a_hint(cli):
    write(elements=64)
    text, step = cli.text(PREDICT), cli.json(PREDICT)["step"]
    assert "limited by the host" in text and "Try CUDA graphs" in words(text)
    assert f"(waiting for the host) {duration(step['host_wait_s'])}" in words(text)
    assert (
        f"(start and gaps) {duration(step['gaps_s'] + kernelcast.load_gpu(GPU).launch_s)}"
        in words(text)
    )


def test_too_little_memory_is_the_answer_and_nearly_so_a_warning(cli):
    write(peak=81 * GIB)
    assert cli.text(PREDICT).startswith("Does not fit: it needs at least 81 GiB of memory, and ")
    write(peak=76 * GIB)
    assert "\nWarning: it may not fit: it takes 95% of the card's" in cli.text(PREDICT)


def test_cards_are_ranked_by_the_step_among_those_that_fit(cli):
    write(peak=30 * GIB)
    line = (
        "predict l.toml --gpu rtx-4090 --gpu a40 --gpu rtx-a6000 --price rtx-4090=0 --price a40=3.6"
    )
    text, document = cli.text(line), cli.json(line)
    small, *able = document["forecasts"]
    best = min(able, key=lambda each: each["step"]["time_s"])
    assert small["step"]["time_s"] < best["step"]["time_s"]
    assert (small["fits"], small["relative_speed"], document["by_step"]) == (False, None, True)
    assert (document["fastest"], document["cheapest"]) == (best["gpu"], "a40")
    assert document["least_energy"] != "rtx-4090" and best["step_speed"] == 1
    assert able[0]["cost_per_million"] == pytest.approx(1e3 * able[0]["time_s"])
    assert able[0]["cost_per_million_steps"] == pytest.approx(1e3 * able[0]["step"]["time_s"])
    assert text.startswith(f"Fastest: {best['gpu']}, at {duration(best['step']['time_s'])} a step")
    assert "rtx-4090 does not fit: it needs at least 30 GiB" in words(text)
    assert text.count("Per million") == 1 and f"Where a step goes on {best['gpu']}" in text


def test_no_card_is_the_best_if_none_fits(cli):
    write(peak=30 * GIB)
    line = "predict l.toml --gpu t4 --gpu l4 --price t4=1 --html r.html"
    assert cli.text(line).startswith("It fits on none of these cards: it needs at least 30 GiB")
    document = cli.json(line)
    assert [document[key] for key in ("fastest", "cheapest", "least_energy")] == [None] * 3
    assert "It fits on none" in Path("r.html").read_text()


@pytest.mark.usefixtures("cli")
def test_cards_are_ranked_by_the_total_unless_each_has_a_step():
    cards = []
    for gpu, steps in (("t4", 1), ("l40s", 50)):
        write(steps=steps)
        forecast = kernelcast.predict("l.toml", gpu)
        cards.append(kernelcast.ComparedCard(kernelcast.load_gpu(gpu), forecast))
    comparison = kernelcast.Comparison(tuple(cards))
    assert not comparison.by_step and comparison.fastest.gpu.id == "t4"


def test_a_difference_names_the_step_and_the_memory(cli):
    for name, options in (("old", {}), ("new", {"layers": 8, "peak": 81 * GIB})):
        write(**options)
        Path(f"{name}.json").write_text(json.dumps(cli.json(PREDICT)))
    document = cli.json("diff old.json new.json")
    assert [x["name"] for x in document["changes"][:2]] == ["step_s", "peak_memory_bytes"]
    assert f"in the new forecast, the work does not fit on {GPU}" in document["warnings"]


def tracks(path):
    """The slices by process and track, which must be nested as the format demands."""
    events, found = json.loads(Path(path).read_text())["traceEvents"], {}
    names = {(x["pid"], x.get("tid")): x["args"]["name"] for x in events if x["ph"] == "M"}
    for each in (x for x in events if x["ph"] == "X"):
        key = names[each["pid"], None], names[each["pid"], each["tid"]]
        found.setdefault(key, []).append(each)
    for slices in found.values():
        stops = []
        for start, span in ((round(x["ts"] * 1e3), round(x["dur"] * 1e3)) for x in slices):
            stops = [stop for stop in stops if stop > start]
            assert start >= 0 and span >= 0 and all(start + span <= stop for stop in stops)
            stops.append(start + span)
    return found


def test_the_timeline_has_a_process_for_each_card(cli):
    write(extra="sync")
    cli.text(f"{PREDICT} --gpu t4 --timeline t.json")
    assert {process for process, _ in tracks("t.json")} == {f"{GPU} (forecast)", "t4 (forecast)"}
    document = cli.json(f"{PREDICT} --timeline t.json")
    found = {track: slices for (_, track), slices in tracks("t.json").items()}
    assert len(found["Card"]) == len(found["Host"]) == 2 + 5 * 18
    busy_s = sum(each["total_s"] for each in document["launches"] + document["copies"])
    assert sum(each["dur"] for each in found["Card"]) == pytest.approx(busy_s * 1e6, rel=1e-4)
    assert found["Card"][2]["args"].items() >= {"line": "train.py:5", "limiter": "dram"}.items()
    assert [x["name"] for x in found["Modules"][:6]] == ["Net", "h", "0", "mul", "tanh", "1"]
    assert [x["name"] for x in found["Run"]] == ["set-up", "5 steps"]
    assert sum(x["name"].endswith("(not forecast)") for x in found["Card"]) == 5


@pytest.mark.parametrize(("whole", "rows", "part"), [(True, 17, "one step"), (False, 40, "first")])
def test_a_long_timeline_is_cut_and_says_so(cli, monkeypatch, whole, rows, part):
    monkeypatch.setattr(trace_events, "_MOST_ROWS", 40)
    write(whole=whole)
    assert part in cli.run(f"{PREDICT} --timeline t.json").err
    [(process, slices)] = [(x[0], own) for x, own in tracks("t.json").items() if x[1] == "Card"]
    assert part in process and len(slices) == rows


def test_the_report_shows_names_as_text_and_needs_no_network(cli):
    if not browser.chromium():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not installed")
    write(root=MARKUP, peak=20 * GIB)
    headline = cli.text(f"{PREDICT} --gpu t4 --html r.html").partition("\n")[0]
    question = """return [text("h1"), text("#cards"), text("#by-module"), all("img").length,
        all(".lane").length, document.documentElement.scrollWidth <= innerWidth]"""
    title, cards, modules, *others = browser.ask(Path("r.html").read_text(), question)
    assert title == headline and "t4 does not fit" in cards and f"{MARKUP}.h.*.mul" in modules
    assert others == [0, 7, True]


@pytest.mark.parametrize(
    ("options", "part"),
    [
        ("--timeline l.toml", "is an input"),
        ("--html l.toml", "is an input"),
        ("--html a --timeline ./a", "two outputs"),
        ("--html .", "is a folder"),
        ("--timeline t.json --sweep core_mhz", "leave out --sweep"),
    ],
)
def test_outputs_that_cannot_be_written_are_refused(cli, options, part):
    write()
    assert part in cli.error(f"{PREDICT} {options}")
    assert [each.name for each in Path().iterdir()] == ["l.toml"]


def test_reports_are_refused_before_a_run_and_for_one_kernel(cli, saxpy_launch):
    assert "two outputs" in cli.run("run --gpu t4 -o a.toml --html a.toml -- false").err
    assert "advise --html" in cli.error(f"{saxpy_launch} --html r.html")


@pytest.mark.usefixtures("cli")
def test_the_views_of_thousands_of_entries_take_less_than_their_forecast():
    write(layers=500, steps=2, elements=1024)
    gpu, start = kernelcast.load_gpu(GPU), time.process_time()
    total = kernelcast.predict("l.toml", gpu)
    middle = time.process_time()
    lines, document = forecast_text(total, gpu), forecast_document(total, gpu)
    assert time.process_time() - middle < middle - start
    assert len(lines) < 60 and len(document["launches"]) > 2000
    assert json.loads(to_json(document)) == {
        "schema_version": 1,
        **json.loads(json.dumps(document)),
    }
