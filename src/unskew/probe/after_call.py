"""Follow a function's result through a script, to see what else is done to it on its way to the model."""

import ast
import re
from collections.abc import Iterable

from unskew.probe.script_source import ScriptSource, last_name, parameters, passed, root_name, stores
from unskew.recipe.facets import Facet

Work = set[Facet] | None  # None for a value that is only shown or saved, and so reaches no model

_WORK: dict[str, tuple[Facet, ...]] = {
    **dict.fromkeys(("transpose", "permute", "moveaxis", "rollaxis", "swapaxes", "T"), ("layout",)),
    **dict.fromkeys(("cvtColor", "flip"), ("channels",)),
    **dict.fromkeys(("resize", "pad", "copyMakeBorder", "interpolate"), ("geometry", "filter", "padding")),
    **dict.fromkeys(
        ("div", "div_", "sub", "sub_", "mul", "mul_", "subtract", "divide", "multiply"), ("normalization",)
    ),
    **dict.fromkeys(("normalize", "clip", "clamp", "round", "rint", "uint8", "int8", "abs"), ("normalization",)),
    **dict.fromkeys(("blobFromImage", "to_tensor"), ("normalization", "channels", "layout")),
}
_KEEPS_VALUES = re.compile(
    r"astype|copy|float\d*|half|to|cuda|numpy|tensor|from_numpy|(as)?(contiguous)?array|contiguous|(un)?squeeze"
    r"|expand_dims|[vh]?stack|cat|concatenate|repeat|ravel|flatten|reshape|view|list"
)
_SHOWS = re.compile(r"imwrite|imshow|save|fromarray|print|shape|dtype|len|min|max|mean|info|debug")
_HOLDERS = (ast.List, ast.Tuple, ast.Dict, ast.ListComp, ast.GeneratorExp, ast.IfExp, ast.keyword, ast.Starred)
_DEEPEST = 40


def work_after(source: ScriptSource, calls: Iterable[ast.Call]) -> set[Facet]:
    return _joined(map(_Follower(source).work_on, calls)) or set()


class _Follower:
    def __init__(self, source: ScriptSource) -> None:
        self.source, self._path = source, set[ast.AST]()
        self._known: dict[ast.AST, Work] = {}

    def work_on(self, node: ast.AST) -> Work:
        if node in self._path or len(self._path) > _DEEPEST:
            return set()
        if node not in self._known:
            self._path.add(node)
            self._known[node] = self._in_parent(node, self.source.parents[node])
            self._path.remove(node)
        return self._known[node]

    def _in_parent(self, node: ast.AST, parent: ast.AST) -> Work:
        if isinstance(parent, ast.Assign):
            target = parent.targets[0]
            return self._in_variable(target.elts[0] if isinstance(target, ast.Tuple) else target, parent)
        if isinstance(parent, ast.Return) and (function := self.source.function_around(parent)):
            return _joined(map(self.work_on, self.source.calls_of(function.name)))
        if isinstance(parent, ast.BinOp):
            return self._then(() if isinstance(node, ast.List) else ("normalization",), parent)
        if isinstance(parent, ast.Subscript) and parent.value is node:
            return self._then(("channels",) if "::-1" in ast.unparse(parent.slice) else (), parent)
        if isinstance(parent, ast.Attribute | ast.Call):
            return self._in_call(node, parent)
        return self.work_on(parent) if isinstance(parent, _HOLDERS) else set()

    def _in_call(self, node: ast.AST, parent: ast.Attribute | ast.Call) -> Work:
        name = last_name(parent.func if isinstance(parent, ast.Call) else parent)
        if isinstance(parent, ast.Call):
            if function := self.source.function_called(parent):
                given = passed(parent, parameters(function)) or {}
                own = getattr(node, "value", None) if isinstance(node, ast.keyword) else node
                return _joined(self._in_statements(key, function.body) for key, one in given.items() if one is own)
            if name in ("append", "extend", "copyto") and isinstance(parent.func, ast.Attribute):
                holder = parent.args[0] if name == "copyto" else parent.func.value
                return set() if holder is node else self._in_variable(holder, parent)
            if name == "astype" and "int" in ast.unparse(ast.Tuple(parent.args)):
                return self._then(("normalization",), parent)
        if name in _WORK or _KEEPS_VALUES.fullmatch(name):
            return self._then(_WORK.get(name, ()), parent)
        return None if _SHOWS.fullmatch(name) else set()  # such as the model itself

    def _then(self, work: tuple[Facet, ...], node: ast.AST) -> Work:
        later = self.work_on(node)
        return None if later is None else {*work, *later}

    def _in_variable(self, target: ast.expr, assignment: ast.AST) -> Work:
        while isinstance(target, ast.Subscript):  # one place of a batch
            target = target.value
        return self._in_statements(ast.unparse(target), self.source.neighbours(assignment, before=False))

    def _in_statements(self, name: str, statements: Iterable[ast.stmt]) -> Work:
        uses: list[Work] = []
        for statement in statements:
            for node in ast.walk(statement):
                if isinstance(node, ast.AugAssign) and name in (root_name(node.target), ast.unparse(node.target)):
                    uses.append({"normalization"})
                elif isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load):
                    uses += [self.work_on(node)] if ast.unparse(node) == name else []
            if isinstance(statement, ast.Assign) and name in map(ast.unparse, stores(statement)):
                break
        return _joined(uses)


def _joined(uses: Iterable[Work]) -> Work:
    """A value that the script does not use may be used by a script that imports it."""
    found = list(uses)
    reaching = [one for one in found if one is not None]
    return None if found and not reaching else set[Facet]().union(*reaching)
