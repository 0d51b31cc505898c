"""Images with what is known to be in them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from unskew.data.samples import Sample
from unskew.tasks.predictions import Labels


@dataclass(frozen=True)
class Dataset:
    samples: list[Sample]  # one for each image, also those with no truth
    labels: Labels  # the names that truths are indices of
    unlabelled: str | None = None  # why the samples have no truth, if they have none
    notes: tuple[str, ...] = ()  # what was assumed or left out
    category_ids: Mapping[int, int] = field(default_factory=dict)  # COCO's, by the model's class


def names_by_index(names: Mapping[int, str]) -> Labels:
    """Labels for a model that has none. Classes that the data set does not name keep their number."""
    return (tuple(names.get(index, str(index)) for index in range(max(names, default=-1) + 1)),)
