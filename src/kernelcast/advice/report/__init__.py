"""Advice as one HTML page that needs no network. Importing this package loads Jinja2."""

from kernelcast.advice.report.page import report_html

__all__ = ["report_html"]
