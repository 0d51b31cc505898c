"""SizeFields that are nearly the name of one that decides the recipe."""

import difflib
import re
from collections.abc import Iterator, Mapping

from unskew.codes import Kind
from unskew.findings import Finding, Snippet
from unskew.formats.syntax.tree import Node
from unskew.formats.tao.spec import locate
from unskew.recipe.facets import FACETS

# Real fields can be as alike as 0.82: train_random_resize and test_random_resize.
_LIKENESS = 0.85


def misspellings(root: Node, asked: Mapping[str, tuple[Kind, ...]]) -> Iterator[Finding]:
    """For each absent field or block on the path to a facet, a neighbour that was probably meant to be it."""
    real = {name for path in asked for name in locate(root, path).split(".")}
    for path, kinds in asked.items():
        if not set(kinds) & set(FACETS):
            continue
        block = root
        for name in locate(root, path).split("."):
            if not block[name]:
                others = {child.name.lower(): child for child in block.fields or () if child.name not in real}
                for close in difflib.get_close_matches(name, others, 1, _LIKENESS):
                    yield _finding(others[close], name)
                break
            block = block[name]


def _finding(wrong: Node, name: str) -> Finding:
    origin = wrong.document.origin(wrong.line)
    return Finding(
        "tao.misspelt-field",
        f"{wrong.name} is not a field that TAO knows, so the recipe was read as if it were absent.",
        f"Did you mean {name}?",
        (origin,),
        (Snippet(re.sub(rf"(?<!\w){re.escape(wrong.name)}(?!\w)", name, origin.text, count=1)),),
    )
