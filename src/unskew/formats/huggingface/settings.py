"""A processor's config laid over the defaults of its class."""

import json
from pathlib import Path

from unskew.findings import Origin
from unskew.formats.huggingface.classes import PROCESSORS
from unskew.formats.syntax.document import Document
from unskew.formats.syntax.json_text import parse_json
from unskew.formats.syntax.tree import Node


class Settings:
    """A key that the class never reads is absent, whatever the file says."""

    def __init__(self, config: Node, family: str) -> None:
        self.config = config
        self.name = f"{family}ImageProcessor"
        self.row = PROCESSORS[family]
        self._defaults = parse_json(Document(Path(self.name), json.dumps(self.row.defaults).encode()))

    def __getitem__(self, key: str) -> Node:
        return self.stated(key) or self._defaults[key]

    def stated(self, key: str) -> Node:
        """The file's own value."""
        return (self.config if key in self.row.defaults else self._defaults)[key]

    def on(self, key: str) -> bool:
        return self[key].flag(False)

    def origins(self, *keys: str) -> tuple[Origin, ...]:
        """The lines that state these keys, then the defaults that stand in for the rest."""
        stated = [node.origin() for node in map(self.stated, keys) if node]
        assumed = [
            f"{key} {json.dumps(self.row.defaults[key])}"
            for key in keys
            if self.row.defaults.get(key) and not self.stated(key)
        ]
        if assumed or not stated:
            stated.append(Origin("default", f"{self.name}'s {', '.join(assumed) or 'own behaviour'}"))
        return tuple(stated)
