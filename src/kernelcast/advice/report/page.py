"""Gathers what the report shows."""

from importlib import resources
from typing import Any

from markupsafe import Markup

from kernelcast import __version__
from kernelcast.advice.records import Assessment
from kernelcast.advice.report.code import code_panes, finding_links
from kernelcast.advice.report.diagrams import graph_diagram, timeline_diagram
from kernelcast.advice.view import time_facts, time_table, verdict
from kernelcast.alternatives.answers import occupancy_curve
from kernelcast.forecast import SequenceForecast, partial_note
from kernelcast.forecaster.rates import throughput
from kernelcast.forecaster.view.forecast import shape_text
from kernelcast.forecaster.view.verdict import evidence
from kernelcast.gpus.view import occupancy_phrase, power_note
from kernelcast.listing.annotation import Annotation, annotate_setting
from kernelcast.listing.view.annotation import region_facts, region_title
from kernelcast.support.templates import render
from kernelcast.timing.baselines.roofline_chart import roofline_chart
from kernelcast.timing.setting import Setting
from kernelcast.timing.sm.warp_timeline import warp_timeline

_MOST_ROWS = 10


def report_html(advice: Assessment) -> str:
    """The page, to be saved as UTF-8. Of the source, it holds only what the kernel uses."""
    forecast, gpu, setting = advice.forecast, advice.gpu, advice.setting
    annotation, kernel = None, None
    if setting and advice.stalls is not None:
        annotation = annotate_setting(setting, advice.stalls)
        kernel = _kernel_views(advice, setting, annotation)
    launch = f"grid {shape_text(forecast.grid)}, block {shape_text(forecast.block)}"
    if several := isinstance(forecast, SequenceForecast) and len(forecast.order) > 1:
        launch = f"{len(forecast.order):,} launches"
    links = finding_links(advice.findings, annotation)
    return render(
        "advice/report/templates/report.html",
        advice=advice,
        forecast=forecast,
        verdict=verdict(advice),
        several=several,
        launch=launch,
        rates=throughput(forecast, gpu),
        findings=list(zip(advice.findings, links, strict=True)),
        table=time_table(advice, _MOST_ROWS),
        facts=time_facts(advice),
        kernel=kernel,
        warnings=partial_note(forecast),
        notes=dict.fromkeys(
            (*advice.notes, *forecast.assumptions, *(annotation.notes if annotation else ()))
        ),
        basis=(evidence(forecast, gpu), power_note(gpu)),
        version=__version__,
        style=_asset("report.css"),
        script=_asset("report.js"),
    )


def _kernel_views(advice: Assessment, setting: Setting, annotation: Annotation) -> dict[str, Any]:
    from kernelcast.advice.report.charts import occupancy_image, roofline_image

    forecast, gpu, hottest = advice.forecast, advice.gpu, annotation.regions[0]
    # A loop is the one to draw unless it takes next to none of the time.
    loops = (r for r in annotation.regions if r.depth and r.cycles >= hottest.cycles / 4)
    region = next(loops, hottest)
    roofline = roofline_chart(gpu, [(forecast.kernel, forecast.counts, forecast.time_s)], False)
    curve = occupancy_curve(setting)
    return {
        "name": annotation.kernel,
        "occupancy": occupancy_phrase(setting.occupancy, gpu),
        "code": code_panes(annotation),
        "timeline": timeline_diagram(warp_timeline(setting)),
        "region_title": region_title(annotation, region),
        "region_facts": list(region_facts(annotation, region)),
        "graph": graph_diagram(annotation, region),
        "roofline": roofline_image(roofline),
        "on_roofline": bool(roofline.points),
        "curve": occupancy_image(curve),
        "room_for_more": not curve[-1].current,
    }


def _asset(name: str) -> Markup:
    return Markup((resources.files(__package__) / "templates" / name).read_text("utf-8"))
