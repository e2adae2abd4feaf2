"""Fills the templates. Everything put into them is escaped."""

import functools
import re

import jinja2
from markupsafe import Markup, escape

from kernelcast.support import terminal


def render(template: str, **values: object) -> str:
    """`template` is a path within the package."""
    page = _environment().get_template(template).render(values)
    # A path that is not UTF-8 holds surrogates, which no file could take.
    return page.encode(errors="replace").decode()


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("kernelcast", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters.update(
        code=_with_code,
        duration=lambda seconds: terminal.duration(seconds).replace("us", "µs"),
        energy=lambda joules: terminal.energy(joules).replace("uJ", "µJ"),
        figures=terminal.figures,
        number=terminal.number,
        percent=terminal.percent,
        size=terminal.size,
        words=lambda name: name.replace("_", " "),
    )
    return environment


def _with_code(text: str) -> Markup:
    """Text that is also for the terminal. What stands in backquotes is set as code."""
    text = re.sub(r"(?<=\d) u([sJ])\b", r" µ\1", text)
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))
