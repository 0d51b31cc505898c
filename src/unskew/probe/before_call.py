"""Follow a function's argument back to where the script reads the image: its colour order, and any work on it."""

import ast
import re
from collections.abc import Iterable

from unskew.probe.script_source import ScriptSource, last_name, names_in, parameters, passed, root_name, stores
from unskew.recipe.facets import Facet

_OTHER_ORDER = {"RGB": "BGR", "BGR": "RGB"}
_READERS = {
    "BGR": re.compile(r"cv2\.(imread|imdecode)"),
    "RGB": re.compile(r"PIL\.Image\.open|(imageio|skimage|matplotlib)[\w.]*\.imread"),
}
_KEEPS_PIXELS = re.compile(
    r"numpy\.(array|asarray|ascontiguousarray|copy)|PIL\.(Image\.fromarray|ImageOps\.exif_transpose)"
)
_EXCHANGES = ("COLOR_BGR2RGB", "COLOR_RGB2BGR")
_MOVES: tuple[Facet, ...] = ("geometry", "filter", "padding")
_ANY_WORK: tuple[Facet, ...] = (*_MOVES, "channels", "normalization")
_WORK: dict[str, tuple[Facet, ...]] = {
    **dict.fromkeys(("resize", "crop", "copyMakeBorder", "pad", "rotate", "flip"), _MOVES),
    **dict.fromkeys(("cvtColor", "convert"), ("channels",)),
    "copy": (),
}
_DEEPEST = 16


class BeforeCall:
    """`order` is that of the pixels which every call gives, if it is known. `work` is what is done to them first."""

    def __init__(self, source: ScriptSource, calls: Iterable[ast.Call]) -> None:
        self.source, self.work = source, set[Facet]()
        self.order = _agreed(self._of_arguments(call, _DEEPEST) for call in calls)

    def _of_arguments(self, call: ast.Call, depth: int) -> str | None:
        orders = [self._order(one, depth) for one in (*call.args, *(keyword.value for keyword in call.keywords))]
        return _agreed(filter(None, orders))

    def _order(self, node: ast.expr | None, depth: int) -> str | None:
        if not depth:
            return None
        if isinstance(node, ast.Name):
            return self._of_variable(node, depth - 1)
        if isinstance(node, ast.Call):
            return self._of_call(node, depth - 1)
        if isinstance(node, ast.BinOp):
            return self._after(self._order(node.left, depth - 1), ("normalization",))
        if not isinstance(node, ast.Subscript):
            return None
        parts = [ast.unparse(one) for one in (node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice])]
        channels = parts.pop() if len(parts) == 3 or parts[0] == "..." else ":"
        order = self._after(self._order(node.value, depth - 1), _MOVES if set(parts) - {":", "..."} else ())
        return order if channels == ":" else _OTHER_ORDER.get(order or "") if channels == "::-1" else None

    def _of_call(self, node: ast.Call, depth: int) -> str | None:
        callee, name = self.source.callee(node), last_name(node.func)
        if order := next((order for order, pattern in _READERS.items() if pattern.fullmatch(callee)), None):
            return "RGB" if "IMREAD_COLOR_RGB" in ast.unparse(node) else order
        if function := self.source.function_called(node):
            results = (one.value for one in ast.walk(function) if isinstance(one, ast.Return))
            return _agreed(self._order(result, depth) for result in results)
        is_method = isinstance(node.func, ast.Attribute) and root_name(node.func) not in self.source.imports
        is_method |= isinstance(getattr(node.func, "value", None), ast.Call)
        order = self._order(getattr(node.func, "value", None), depth) if is_method else self._of_arguments(node, depth)
        if callee == "cv2.cvtColor" and node.args[1:] and last_name(node.args[1]) in _EXCHANGES:
            return _OTHER_ORDER.get(order or "")
        if _KEEPS_PIXELS.fullmatch(callee) or (name == "convert" and [*map(ast.unparse, node.args)] == ["'RGB'"]):
            return order
        return self._after(order, _WORK.get(name, _ANY_WORK))

    def _after(self, order: str | None, work: tuple[Facet, ...]) -> str | None:
        """Only a value with a colour order is known to be the image."""
        self.work.update(work if order else ())
        return order

    def _of_variable(self, node: ast.Name, depth: int) -> str | None:
        for statement in self.source.neighbours(node, before=True):
            written = [one for one in stores(statement) if root_name(one) == node.id]
            if (
                isinstance(statement, ast.Expr)
                and node.id in names_in(statement)
                and "cvtColor" in ast.unparse(statement)
            ):
                return None  # in place
            if not written:
                continue
            if not isinstance(statement, ast.Assign) or not isinstance(written[0], ast.Name):
                return None  # under a condition, or in part
            if isinstance(statement.targets[0], ast.Tuple):
                is_frame = last_name(getattr(statement.value, "func", statement)) in ("read", "retrieve")
                return "BGR" if is_frame and "VideoCapture" in self.source.names else None
            return self._order(statement.value, depth)
        function = self.source.function_around(node)
        loops = [one.target for one in self.source.ancestors(node) if isinstance(one, ast.For | ast.comprehension)]
        if function is None or node.id not in parameters(function) or any(node.id in names_in(one) for one in loops):
            return None
        given = (
            (passed(call, parameters(function)) or {}).get(node.id) for call in self.source.calls_of(function.name)
        )
        return _agreed(self._order(argument, depth) for argument in given)


def _agreed(orders: Iterable[str | None]) -> str | None:
    found = set(orders)
    return found.pop() if len(found) == 1 else None
