"""How often `guess` is right about a real model that is rewrapped to want each of ten inputs.

    python benchmarks/guess.py MODEL RECIPE FOLDER [--images 96] [--softmax]

RECIPE is the model's true one. Labels are not used, and the wrapping is hidden from `guess` as if it were folded into
the first layer. A wrapping only changes the input affinely, so outputs are cached by what the real model receives.
"""

import argparse
import random
import tempfile
from pathlib import Path

import numpy as np

import unskew
from unskew.arguments import parse_argument
from unskew.backends.base import Backend, ModelSource
from unskew.data.files import find_files
from unskew.diagnose.guess.candidates import value_choices
from unskew.recipe.facets import facets_of
from unskew.tasks.probabilities import softmax


class RewrappedSource(ModelSource):
    what = "a model that wants other values"

    def __init__(self, backend):
        super().__init__(parse_argument(backend.name))
        self.backend = backend

    @classmethod
    def claims(cls, argument):
        return False

    def load(self, device):
        return self.backend


class Rewrapped(Backend):
    def __init__(self, real, trained, ends_in_softmax):
        self.real, self.trained, self.ends_in_softmax = real, trained, ends_in_softmax
        self.name, self.signature, self.wants, self.cache = real.name, real.signature, trained, {}

    def run(self, feeds):
        [(name, batch)] = feeds.items()
        rows = [self._outputs(name, self._effective(tensor)) for tensor in batch]
        outputs = {key: np.concatenate([row[key] for row in rows]) for key in rows[0]}
        return {key: softmax(value) for key, value in outputs.items()} if self.ends_in_softmax else outputs

    def _effective(self, tensor):
        wants, trained = self.wants, self.trained
        gain = np.divide(trained.scale, wants.scale)
        bias = np.subtract(wants.mean, trained.mean) * trained.scale
        gain, bias = (np.float32(trained.in_order(values))[:, None, None] for values in (gain, bias))
        return (tensor if wants.order == trained.order else tensor[::-1]) * gain + bias

    def _outputs(self, name, tensor):
        key = tuple(f"{value:.4g}" for value in (*tensor.mean(axis=(1, 2)), *tensor[:, :64, :64].std(axis=(1, 2))))
        key += tuple(f"{value:.4g}" for value in tensor[:, 64:, 64:].mean(axis=(1, 2)))
        if key not in self.cache:
            self.cache[key] = self.real.run({name: tensor[None]})
        return self.cache[key]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("model", "recipe", "folder"):
        parser.add_argument(name)
    parser.add_argument("--images", type=int, default=96)
    parser.add_argument("--softmax", action="store_true", help="end the model in a softmax")
    arguments = parser.parse_args()

    backend = Rewrapped(
        unskew.Model(arguments.model, arguments.recipe).predictor.backend,
        facets_of(unskew.load(arguments.recipe).recipe),
        arguments.softmax,
    )
    files = find_files(arguments.folder)
    files = random.Random(1).sample(files, min(len(files), arguments.images))
    standings = []
    with tempfile.TemporaryDirectory() as flat:
        for number, file in enumerate(files):
            Path(flat, f"{number}{file.suffix}").symlink_to(file.resolve())
        for name, backend.wants in value_choices(unskew.load("layout=chw"), channels=3).items():
            result = unskew.guess(RewrappedSource(backend), flat, limit=len(files))
            standings.append(next(one.standing for one in result.values if one.name == name))
            print(f"{name:28}{standings[-1]:7}{result.reason}", flush=True)
    print(f"{standings.count('best')} right, {standings.count('tie')} in a tie, of {len(standings)}")


if __name__ == "__main__":
    main()
