"""unskew's own recipe file: JSON with a version, also stored in the metadata of exported models."""

import json
import re
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from unskew.errors import UnskewError, unknown_choice
from unskew.findings import UNSTATED
from unskew.formats.pipeline import Pipeline, same_origin
from unskew.formats.syntax.document import Document
from unskew.formats.syntax.json_text import parse_json
from unskew.formats.syntax.tree import Node
from unskew.recipe.facets import Facet
from unskew.recipe.sizes import Size
from unskew.recipe.steps import Decode, Output, Recipe, Step
from unskew.tasks import TASK_OF_HEAD
from unskew.tasks.head import Head
from unskew.tasks.predictions import Labels

VERSION = 1

_FACETS_OF_OP: dict[str, tuple[Facet, ...]] = {
    "resize": ("geometry", "filter"),
    "crop": ("geometry",),
    "pad": ("geometry", "padding"),
    "colour": ("channels",),
    "normalize": ("normalization",),
    "subtract_image": ("normalization",),
}


Steps = Annotated[tuple[Annotated[Step, Field(discriminator="op")], ...], Field(max_length=64)]

_CONFIG = ConfigDict(extra="forbid", allow_inf_nan=False, ser_json_bytes="base64", val_json_bytes="base64")


class Training(BaseModel):
    """The whole recipe that an exported model was trained with. It decodes as the file's own does."""

    model_config = _CONFIG

    steps: Steps
    output: Output = Output()


class RecipeFile(BaseModel):
    """How an image file becomes a model's input tensor. Sizes are [height, width]."""

    model_config = _CONFIG | ConfigDict(title="unskew recipe")

    json_schema: str | None = Field(default=None, alias="$schema", exclude=True)
    unskew: Literal[1] = Field(description="The version of the file format.")
    decode: Decode = Decode()
    steps: Steps
    output: Output = Output()
    unstated: tuple[Facet, ...] = Field(default=(), description="Facets for which the steps are only a placeholder.")
    guessed: tuple[Facet, ...] | None = Field(default=None, description="Facets that were guessed, not read.")
    head: Head = Head()
    labels: Labels = Field(default=(), description="One list of names for each output.")
    training: Training | None = None
    folded: Steps | None = Field(default=None, description="What an exported model does to its input, in its graph.")
    frame_size: Size | None = Field(default=None, description="The one image size that the folded steps hold for.")


def schema() -> dict[str, Any]:
    whole = RecipeFile.model_json_schema()
    whole["$defs"]["Head"]["properties"]["name"]["anyOf"][0]["enum"] = sorted(TASK_OF_HEAD)
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **whole}


def dumps(pipeline: Pipeline) -> str:
    recipe, training = pipeline.recipe, pipeline.training
    stored = RecipeFile(
        unskew=1,
        decode=recipe.decode,
        steps=recipe.steps,
        output=recipe.output,
        unstated=pipeline.unstated,
        guessed=pipeline.guessed or None,
        head=pipeline.head,
        labels=pipeline.labels,
        training=Training(steps=training.steps, output=training.output) if training else None,
        folded=pipeline.folded or None,
        frame_size=pipeline.frame_size,
    )
    fields = stored.model_dump(mode="json", exclude_none=True)
    # A step to a line reads well, and lets a finding cite it.
    steps = ",".join(f"\n    {json.dumps(step)}" for step in fields["steps"])
    texts = {name: json.dumps(value, ensure_ascii=False) for name, value in fields.items()}
    texts["steps"] = f"[{steps}\n  ]"
    whole = "{\n" + ",\n".join(f'  "{name}": {text}' for name, text in texts.items()) + "\n}\n"
    return whole.encode(errors="backslashreplace").decode()  # a folder's name need not be UTF-8


def read(document: Document) -> Pipeline:
    root = parse_json(document)
    if root["unskew"].integer(VERSION) > VERSION:
        raise root["unskew"].error(f"is from a newer unskew; this one reads format {VERSION}. Upgrade unskew.")
    try:
        stored = RecipeFile.model_validate_json(document.text)
    except ValidationError as error:
        raise _explain(error, root) from error
    if stored.head.name not in (None, *TASK_OF_HEAD):
        raise root["head.name"].error(f"head.name: {unknown_choice('head', str(stored.head.name), TASK_OF_HEAD)}")
    with root["steps"].blamed():
        recipe = Recipe(stored.steps, stored.decode, stored.output)
    with root["training"].blamed():
        training = Recipe(stored.training.steps, stored.decode, stored.training.output) if stored.training else None

    origins = same_origin(document.origin())
    for facet in {facet for facets in _FACETS_OF_OP.values() for facet in facets}:
        ops = [step["op"] for step in root.all("steps") if facet in _FACETS_OF_OP.get(step["op"].text(""), ())]
        origins[facet] = tuple(op.origin() for op in ops) or origins[facet]
    origins["decode"] = (root["decode"].origin("Pillow's loader"),)
    origins["layout"] = (root["output"].origin("planar float32"),)
    origins.update(dict.fromkeys(stored.unstated, (UNSTATED,)))
    return Pipeline(
        recipe,
        stored.head,
        stored.labels,
        folded=stored.folded or (),
        training=training,
        frame_size=stored.frame_size,
        origins=origins,
    ).with_guessed(tuple(facet for facet in stored.guessed or () if facet not in stored.unstated))


def _explain(error: ValidationError, root: Node) -> UnskewError:
    first = error.errors()[0]
    node, path = root, ""
    for part in first["loc"]:
        inner = node[part] if isinstance(part, str) else (node.elements()[part:] or (node[""],))[0]
        if inner or part == first["loc"][-1]:  # the others name a member of a union
            path += f".{part}" if isinstance(part, str) else f"[{part}]"
        node = inner or node
    cause = re.sub("^Value error, ", "", first["msg"]).replace("Unexpected keyword argument", "no such field")
    return node.error(f"{path.lstrip('.') or 'the recipe'}: {cause.rstrip('.')}.")
