"""The HTML report, as a browser shows it."""

import html
import os
import re
from dataclasses import replace

import browser
import pytest
from kernels import EXAMPLES, launch_of

from kernelcast import Advice, Buffer, load_gpu
from kernelcast.advice.records import BottleneckScores, Finding
from kernelcast.advice.report import report_html
from kernelcast.forecaster.stages import forecast_setting, prepare
from kernelcast.timing.memory.l2 import l2_traffic
from kernelcast.timing.memory.placement import place
from kernelcast.timing.sm.simulation import simulate
from kernelcast.timing.sm.state import Stall
from kernelcast.timing.sm.warp_timeline import warp_timeline
from kernelcast.toolchain import build

MARKUP = "</script><b id=made>&amp; [bold] {{ 7 * 7 }} <!-- é"
SOURCE = f"""__global__ void walk(float* y, const float* x, int n) {{
    float sum = 0;
#pragma unroll 1
    for (int i = threadIdx.x; i < n; i += 32)
        sum += x[i];  // {MARKUP}
    y[blockIdx.x * blockDim.x + threadIdx.x] = sum;
}}
"""


@pytest.fixture
def ask():
    if not browser.chromium():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not installed")
    return browser.ask


def advice_for(path, lines=True):
    """With one finding, at the store."""
    gpu = load_gpu("rtx-3090")
    binary = replace(build(path, gpu.arch), name=f"walk<{MARKUP}>")
    if not lines:
        binary = replace(binary, listing=re.sub("//## File.*", "", binary.listing))
    launch = launch_of(164, 256, Buffer("f32", (1 << 16,)), Buffer("f32", (512,)), 512)
    setting = prepare(binary, replace(launch, cache="cold"), gpu)
    placement = place(setting.trace)
    stalls = simulate(setting, placement, l2_traffic(setting, placement)).stalls
    store = next(each for each in setting.trace.kernel.code if each.op.opcode == "STG")
    where = store.location or (None, None)
    finding = Finding(
        "uncoalesced", *where, store.address, MARKUP, f"Pad `{MARKUP}`.", "high", 1e-6, None, None
    )
    scores = BottleneckScores(0.5, None, 0.1, 0.1, None, 1.2)
    forecast = forecast_setting(setting, "sim")
    return Advice(forecast, gpu, "time", scores, (finding,), (), setting, stalls)


@pytest.fixture
def source(tmp_path):
    (path := tmp_path / "a&b.cu").write_text(SOURCE, encoding="utf-8")
    return path


def test_findings_source_and_sass_lead_to_each_other_and_text_stays_text(source, ask):
    page = report_html(advice_for(source))
    assert not re.search(r"https?:|url\(|@import|(src|href)=\"(?!data:)", page)
    seen = ask(
        page,
        """
        const chosen = () => [text("#source .chosen .n"), text("#sass .chosen .text")];
        const click = (pane, part) => all(`${pane} .rows .row`)
            .find(row => row.textContent.includes(part)).click();
        const seen = { name: text("#verdict code"), made: text("#made"), link: text(".link") };
        seen.array = text(".remedy code");
        all(".finding .link")[0].click();
        seen.finding = chosen();
        click("#source", "sum +=");
        seen.line = [text("#source .chosen .text"), text("#sass .chosen .text"), text("#detail")];
        click("#sass", "STG");
        seen.instruction = chosen();
        all("#graph g").find(node => node.textContent.includes("LDG"))
            .dispatchEvent(new Event("click"));
        seen.node = chosen();
        seen.images = all("img").map(image => image.naturalWidth > 0);
        seen.drawn = ["#timeline path.global_memory", "#graph path.back", "#energy i"]
            .map(selector => all(selector).length > 0);
        return seen;
        """,
    )
    assert (seen["name"], seen["made"], seen["link"]) == (f"walk<{MARKUP}>", None, "a&b.cu:6")
    assert seen["array"] == MARKUP and seen["finding"] == seen["instruction"]
    assert seen["finding"][0] == "6" and seen["finding"][1].startswith("STG")
    text, instruction, detail = seen["line"]
    assert text == SOURCE.splitlines()[4] and instruction.startswith("FADD")
    assert "global memory" in detail
    assert seen["node"][0] == "5" and seen["node"][1].startswith("LDG")
    assert seen["images"] == [True, True] and all(seen["drawn"])


def test_without_line_information_findings_lead_to_the_sass(source, ask):
    link, instruction, hidden, hint = ask(
        report_html(advice_for(source, lines=False)),
        """all(".link")[0].click();
        return [text(".link"), text("#sass .chosen .text"),
                all("#source")[0].offsetWidth === 0, text("#code .hint")];""",
    )
    assert link.startswith("SASS 0x") and instruction.startswith("STG")
    assert hidden and "-lineinfo" in hint


def test_a_source_that_is_gone_leaves_its_line_numbers(source, ask):
    advice = advice_for(source)
    source.unlink()
    file, line = ask(
        report_html(advice),
        'all(".link")[0].click(); return [text("#source .file"), text("#source .chosen .n")];',
    )
    assert file.endswith("a&b.cu (cannot be read)") and line == "6"


def test_a_notebook_gets_a_fragment_and_a_framed_page(source):
    advice = advice_for(source)
    fragment = advice.forecast._repr_html_()
    assert "<script" not in fragment and "<b id" not in fragment
    assert f"walk<{MARKUP}>" in html.unescape(fragment) and "limited by" in fragment
    framed = re.fullmatch(r'<iframe [^>]*srcdoc="([^"]*)"></iframe>', advice._repr_html_())
    assert html.unescape(framed[1]).startswith("<!doctype html>")


def test_the_timeline_accounts_for_every_cycle_of_a_lone_warp():
    gpu = load_gpu("rtx-3090")
    launch = launch_of(1, 32, Buffer("f32", (32,)), Buffer("f32", (32,)), 32)
    setting = prepare(build(EXAMPLES / "copy.cu", gpu.arch, "copy"), launch, gpu)
    placement = place(setting.trace)
    stalls = simulate(setting, placement, l2_traffic(setting, placement)).stalls.sum(0)
    spans = warp_timeline(setting)
    for reason in set(Stall) - {Stall.REGISTER_BANK}:
        cycles = sum(span.stop_cycle - span.start_cycle for span in spans if span.reason is reason)
        assert cycles == pytest.approx(stalls[reason]), reason
    issues = [span for span in warp_timeline(setting, 3) if span.reason is Stall.ISSUE]
    assert sum(span.stop_cycle - span.start_cycle for span in issues) == pytest.approx(3)
