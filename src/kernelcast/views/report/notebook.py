"""What Jupyter shows for the records."""

from typing import TYPE_CHECKING

from kernelcast.forecast import Forecast
from kernelcast.views.forecast import limiter_phrase
from kernelcast.views.report.page import report_html
from kernelcast.views.report.rendering import render

if TYPE_CHECKING:
    from kernelcast.advice.records import Advice


def forecast_html(forecast: Forecast) -> str:
    """A fragment with no script and no style sheet, in the notebook's own colours."""
    return render("forecast.html", forecast=forecast, limiter=limiter_phrase(forecast.limiter))


def advice_html(advice: "Advice") -> str:
    """The whole report, in a frame that keeps its styles and script from the notebook's."""
    return render("frame.html", page=report_html(advice))
