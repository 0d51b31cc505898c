"""What a script does around its calls of a function: the colour order that it gives, and its work on the result."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from unskew.probe.script_source import (
    Function,
    ScriptSource,
    last_name,
    names_in,
    parameters,
    passed,
    root_name,
    stores,
)
from unskew.recipe.facets import Facet

_OTHER_ORDER = {"RGB": "BGR", "BGR": "RGB"}
_READERS = {
    "BGR": re.compile(r"cv2\.(imread|imdecode)"),
    "RGB": re.compile(r"PIL\.Image\.open|(imageio|skimage|matplotlib)[\w.]*\.imread"),
}
_KEEPS_ORDER = re.compile(r"numpy\.(array|asarray|ascontiguousarray|copy)|PIL\.Image\.fromarray|cv2\.resize")
_METHODS_THAT_KEEP_ORDER = ("copy", "convert", "crop", "resize")
_EXCHANGES = ("COLOR_BGR2RGB", "COLOR_RGB2BGR")
_DEEPEST = 12

_LATER_WORK: dict[str, tuple[Facet, ...]] = {
    **dict.fromkeys(("transpose", "permute", "moveaxis", "rollaxis", "swapaxes", "T"), ("layout",)),
    **dict.fromkeys(("cvtColor", "flip"), ("channels",)),
    **dict.fromkeys(("resize", "pad", "copyMakeBorder", "interpolate"), ("geometry", "filter", "padding")),
    **dict.fromkeys(
        ("div", "div_", "sub", "sub_", "mul", "mul_", "normalize", "subtract", "divide"), ("normalization",)
    ),
    **dict.fromkeys(("blobFromImage", "to_tensor"), ("normalization", "channels", "layout")),
}
_KEEPS_VALUES = re.compile(
    "astype|copy|float|half|to|cuda|numpy|unsqueeze|expand_dims|from_numpy|(as)?(contiguous)?array|contiguous"
)


@dataclass
class CallSites:
    """`is_object` says that the function is a transform, which a data set calls as `self.transform`."""

    source: ScriptSource
    name: str
    is_object: bool = False
    _resized: set[Facet] = field(default_factory=set)

    @property
    def calls(self) -> list[ast.Call]:
        aliases = ("transform", "transforms") if self.is_object else ()
        return self.source.calls_of(self.name) or [call for alias in aliases for call in self.source.calls_of(alias)]

    def colour_order(self) -> str | None:
        """That of the pixels which every call gives, if it can be followed back to where they are read."""
        orders = set()
        for call in self.calls:
            arguments = [*call.args, *(one.value for one in call.keywords)]
            orders |= {self._order(one, _DEEPEST) for one in arguments} - {None} or {None}
        return orders.pop() if len(orders) == 1 else None

    def other_work(self) -> set[Facet]:
        """The facets that the script also works on, before or after a call."""
        self.colour_order()
        return self._resized | {facet for call in self.calls for facet in self._work_on(call, _DEEPEST)}

    def _order(self, node: ast.expr, depth: int) -> str | None:
        if not depth:
            return None
        if isinstance(node, ast.Name):
            return self._order_of_variable(node, depth - 1)
        if isinstance(node, ast.Subscript):
            order, channels = self._order(node.value, depth - 1), _channel_index(node)
            return order if channels == ":" else _OTHER_ORDER.get(order or "") if channels == "::-1" else None
        if not isinstance(node, ast.Call):
            return None
        callee, name = self.source.callee(node), last_name(node.func)
        if order := next((order for order, pattern in _READERS.items() if pattern.fullmatch(callee)), None):
            return "RGB" if "IMREAD_COLOR_RGB" in ast.unparse(node) else order
        if callee == "cv2.cvtColor" and node.args[1:] and last_name(node.args[1]) in _EXCHANGES:
            return _OTHER_ORDER.get(self._order(node.args[0], depth - 1) or "")
        self._resized.update(_LATER_WORK["resize"] if name == "resize" else ())
        if _KEEPS_ORDER.fullmatch(callee) and node.args:
            return self._order(node.args[0], depth - 1)
        is_method = isinstance(node.func, ast.Attribute) and name in _METHODS_THAT_KEEP_ORDER
        return self._order(node.func.value, depth - 1) if is_method and isinstance(node.func, ast.Attribute) else None

    def _order_of_variable(self, node: ast.Name, depth: int) -> str | None:
        for statement in self._neighbours(node, before=True):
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
        if (
            function is None
            or node.id not in parameters(function)
            or node.id in map(last_name, _loop_variables(function))
        ):
            return None
        given = (
            (passed(call, parameters(function)) or {}).get(node.id) for call in self.source.calls_of(function.name)
        )
        orders = {self._order(argument, depth) if argument else None for argument in given}
        return orders.pop() if len(orders) == 1 else None

    def _work_on(self, node: ast.AST, depth: int) -> set[Facet]:
        """What is done to this value on its way to the model."""
        parent, work = self.source.parents.get(node), set[Facet]()
        if not depth or parent is None:
            return work
        if isinstance(parent, ast.Assign):
            return self._work_on_variable(parent, depth - 1)
        if isinstance(parent, ast.BinOp):
            work = {"normalization"}
        elif isinstance(parent, ast.Subscript) and parent.value is node:
            work = {"channels"} if "::-1" in ast.unparse(parent.slice) else set()
        elif isinstance(parent, ast.Attribute | ast.Call):
            name = last_name(parent.func if isinstance(parent, ast.Call) else parent)
            if name not in _LATER_WORK and not _KEEPS_VALUES.fullmatch(name):
                return work  # such as the model itself
            work = set(_LATER_WORK.get(name, ()))
        else:
            return work
        return work | self._work_on(parent, depth - 1)

    def _work_on_variable(self, assignment: ast.Assign, depth: int) -> set[Facet]:
        target = assignment.targets[0]
        name, work = ast.unparse(target.elts[0] if isinstance(target, ast.Tuple) else target), set[Facet]()
        for statement in self._neighbours(assignment, before=False):
            for node in ast.walk(statement):
                if isinstance(node, ast.AugAssign) and root_name(node.target) == name:
                    work.add("normalization")
                elif isinstance(node, ast.Name) and node.id == name and isinstance(node.ctx, ast.Load):
                    work |= self._work_on(node, depth)
            if isinstance(statement, ast.Assign) and name in map(last_name, stores(statement)):
                break
        return work

    def _neighbours(self, node: ast.AST, before: bool) -> Iterator[ast.stmt]:
        """The statements before or after this one in its function, nearest first."""
        for parent in self.source.ancestors(node):
            for block in (value for _, value in ast.iter_fields(parent) if isinstance(value, list) and node in value):
                at = block.index(node)
                yield from (one for one in (block[:at][::-1] if before else block[at + 1 :]) if _runs_here(one))
            if isinstance(parent, Function):
                return
            node = parent


def _runs_here(node: object) -> bool:
    return isinstance(node, ast.stmt) and not isinstance(node, Function | ast.ClassDef)


def _loop_variables(function: Function) -> list[ast.expr]:
    return [one for node in ast.walk(function) if isinstance(node, ast.For) for one in stores(node.target)]


def _channel_index(node: ast.Subscript) -> str | None:
    """What an index into [rows, columns, channels] does to the last. None if it is no plain slicing."""
    parts = [ast.unparse(one) for one in (node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice])]
    if not all(":" in part or part == "..." for part in parts):
        return None
    return parts[-1] if len(parts) == 3 or parts[0] == "..." else ":"
