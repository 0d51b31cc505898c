"""Fill a template. Every value is escaped, so a user's file names and labels stay text."""

from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from unskew.report.terminal import figure, percent, text
from unskew.text import count, listed


class Given(NamedTuple):
    """What a command was given, and its result does not hold."""

    model: str | None = None
    recipe: str | None = None
    images: list[Path] | None = None

    @property
    def facts(self) -> list[tuple[str, str]]:
        return [("model", self.model or ""), ("recipe", self.recipe or ""), ("images", listed(self.images or (), 3))]


def render(template: str, **values: object) -> str:
    return _environment().get_template(template).render(values, version=version("unskew"))


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("unskew.report.html"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: text(value).plain if type(value) is str else value,  # a macro's output is a subclass
    )
    environment.filters.update(percent=percent, figure=figure, counted=count)
    return environment
