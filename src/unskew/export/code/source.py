"""What writing source code takes in either language."""

import textwrap
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from unskew.arguments import File, parse_argument
from unskew.formats.pipeline import Pipeline
from unskew.recipe.describe import describe
from unskew.recipe.facets import FACETS, Facet, facets_of

WIDTH = 120

_TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).parent),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)


def render(template: str, **values: object) -> str:
    return _TEMPLATES.get_template(f"{template}.j2").render(values)


def needed(code: str, parts: Mapping[str, str], names_in: Callable[[str], Iterable[str]]) -> list[str]:
    """The names of the parts that `code` uses, directly or through other parts, in the order of `parts`."""
    found: set[str] = set()
    unread = [code]
    while unread:
        new = set(names_in(unread.pop())) & parts.keys() - found
        found |= new
        unread += [parts[name] for name in new]
    return [name for name in parts if name in found]


def summary(pipeline: Pipeline, literal: Callable[[str], str], done: Iterable[Facet] = FACETS) -> list[str]:
    """Lines for the comment at the top of a file. The name is the user's text, so it goes in as a `literal`."""
    name = Path(pipeline.name).name if isinstance(parse_argument(pipeline.name), File) else pipeline.name
    facets = facets_of(pipeline.recipe)
    wrap = textwrap.TextWrapper(WIDTH - 3, initial_indent="  ", subsequent_indent="    ").wrap
    words = [line for one in done for line in wrap(f"{one}: {describe(facets, one)}")]
    return [f"Written by unskew from {literal(name)}.", *words]
