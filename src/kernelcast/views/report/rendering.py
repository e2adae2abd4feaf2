"""Fills the templates. Everything put into them is escaped."""

import functools

import jinja2

from kernelcast.views import layout
from kernelcast.views.listing import number


def render(template: str, **values: object) -> str:
    page = _environment().get_template(template).render(values)
    # A path that is not UTF-8 holds surrogates, which no file could take.
    return page.encode(errors="replace").decode()


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("kernelcast.views.report", "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters.update(
        duration=lambda seconds: layout.duration(seconds).replace("us", "µs"),
        energy=lambda joules: layout.energy(joules).replace("uJ", "µJ"),
        figures=layout.figures,
        number=number,
        percent=layout.percent,
        size=layout.size,
        words=lambda name: name.replace("_", " "),
    )
    return environment
