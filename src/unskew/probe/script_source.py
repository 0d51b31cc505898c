"""A script's syntax tree, with the questions that several analyses ask of it. Nothing here runs the script."""

import ast
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from unskew.errors import UnskewError
from unskew.formats.kinds import opened
from unskew.formats.syntax.document import MAX_BYTES

Function = ast.FunctionDef | ast.AsyncFunctionDef
Definition = Function | ast.ClassDef

# Calls that only make a value or read a setting, by their full name or as a method.
_PLAIN_CALL = re.compile(
    r"int|float|str|bool|tuple|list|dict|len|min|max|round|range|sorted|zip|vars"
    r"|numpy\.(array|asarray|float\d+|zeros|ones|full|load)|torch\.([tT]ensor|device|cuda\.is_available)"
    r"|(torchvision\.transforms|albumentations)[\w.]*\.[A-Z]\w+|types\.SimpleNamespace"
    r"|json\.loads?|yaml\.\w*load|os\.path\.\w+|pathlib\.Path|argparse\.\w+"
    r"|.*\.(add_argument|set_defaults|parse_args|parse_known_args|update|append|extend|get|reshape|view|astype|read_text)"
)


class ScriptSource:
    def __init__(self, path: Path) -> None:
        self.path, self.tree = path, _parsed(path)
        self.nodes = list(ast.walk(self.tree))
        self.parents = {child: node for node in self.nodes for child in ast.iter_child_nodes(node)}

    @cached_property
    def names(self) -> frozenset[str]:
        """Every name and attribute."""
        return frozenset(filter(None, map(last_name, self.nodes)))

    @cached_property
    def functions(self) -> dict[str, Function]:
        """Those at the top level."""
        return {node.name: node for node in self.tree.body if isinstance(node, Function)}

    @cached_property
    def imports(self) -> dict[str, str]:
        """The full name of each imported name, such as "numpy" for "np"."""
        found = {}
        for node in self.nodes:
            for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
                if isinstance(node, ast.ImportFrom):
                    found[alias.asname or alias.name] = f"{node.module or ''}.{alias.name}"
                else:
                    root = alias.name.partition(".")[0]
                    found[alias.asname or root] = alias.name if alias.asname else root
        return found

    def is_library(self, name: str) -> bool:
        """Whether a name is imported, and not from a module beside the script."""
        package = self.imports.get(name, "").partition(".")[0]
        return bool(package) and not any((self.path.parent / f"{package}{end}").exists() for end in ("", ".py"))

    def callee(self, call: ast.Call) -> str:
        root, dot, rest = ast.unparse(call.func).partition(".")
        return self.imports.get(root, root) + dot + rest

    def calls_of(self, name: str) -> list[ast.Call]:
        """Of the script's function, class or method of this name, and not of a library's."""
        calls = (node for node in self.nodes if isinstance(node, ast.Call) and last_name(node.func) == name)
        return list(filter(self.is_own_call, calls))

    def is_own_call(self, call: ast.Call) -> bool:
        return isinstance(call.func, ast.Name) or not self.is_library(root_name(call.func))

    def indirect_calls_of(self, name: str) -> list[ast.Call]:
        """Calls under another name, or through `partial`, `map` and the like, as if they were direct."""
        found = []
        for node in self.nodes:
            if isinstance(node, ast.Assign) and last_name(node.value) == name:
                found += self.calls_of(last_name(node.targets[0]))
            elif isinstance(node, ast.Call) and node.args and last_name(node.args[0]) == name:
                caller, (function, *given) = last_name(node.func), node.args
                hidden = caller == "starmap" or (caller.endswith("map") and len(given) > 1)
                if hidden or caller in ("partial", "submit"):
                    call = ast.Call(function, [ast.Starred(function)] if hidden else given, node.keywords)
                    found.append(ast.copy_location(call, node))
        return found

    def function_called(self, call: ast.Call) -> Function | None:
        """The script's own function or method, if only one has this name."""
        name = last_name(call.func)
        found = [node for node in self.nodes if isinstance(node, Function) and node.name == name]
        is_own = name in self.functions if isinstance(call.func, ast.Name) else root_name(call.func) not in self.imports
        # `self.session.run` is another object's method.
        is_inner = isinstance(call.func, ast.Attribute) and isinstance(call.func.value, ast.Attribute)
        return found[0] if len(found) == 1 and is_own and not is_inner else None

    def neighbours(self, node: ast.AST, before: bool) -> Iterator[ast.stmt]:
        """The statements before or after this one in its function, nearest first."""
        for parent in self.ancestors(node):
            for block in (value for _, value in ast.iter_fields(parent) if isinstance(value, list) and node in value):
                at = block.index(node)
                others = block[:at][::-1] if before else block[at + 1 :]
                yield from (one for one in others if isinstance(one, ast.stmt) and not isinstance(one, Definition))
            if isinstance(parent, Function):
                return
            node = parent

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self.parents:
            yield (node := self.parents[node])

    def function_around(self, node: ast.AST) -> Function | None:
        return next((one for one in self.ancestors(node) if isinstance(one, Function)), None)

    def is_plain(self, node: ast.AST, depth: int = 3) -> bool:
        """Whether it only makes values and reads settings, and so does none of the script's work."""
        for call in (one for one in ast.walk(node) if isinstance(one, ast.Call)):
            name = self.callee(call)
            if name in self.functions:
                if not (depth and self.is_plain(self.functions[name], depth - 1)):
                    return False
            elif not (_PLAIN_CALL.fullmatch(name) or (name == "open" and _only_reads(call))):
                return False
        return not any(isinstance(one, ast.While) for one in ast.walk(node))


def last_name(node: ast.AST) -> str:
    """`b` of `a.b`, or a plain name."""
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""


def root_name(node: ast.AST) -> str:
    """`a` of `a.b[0]`."""
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return node.id if isinstance(node, ast.Name) else ""


def stores(node: ast.AST) -> list[ast.expr]:
    """Every name, attribute and item that is assigned."""
    return [
        one for one in ast.walk(node) if isinstance(one, ast.expr) and isinstance(getattr(one, "ctx", 0), ast.Store)
    ]


def names_in(node: ast.AST) -> set[str]:
    return {one.id for one in ast.walk(node) if isinstance(one, ast.Name)}


def parameters(function: Function) -> list[str]:
    return [one.arg for one in (*function.args.posonlyargs, *function.args.args, *function.args.kwonlyargs)]


def local_names(function: Function) -> set[str]:
    shared = {name for node in ast.walk(function) if isinstance(node, ast.Global) for name in node.names}
    return {*parameters(function), *(one.id for one in stores(function) if isinstance(one, ast.Name))} - shared


def passed(call: ast.Call, names: list[str]) -> dict[str, ast.expr] | None:
    """The argument of each parameter that a call gives. None if `*` or `**` hides them."""
    if any(isinstance(one, ast.Starred) for one in call.args) or any(one.arg is None for one in call.keywords):
        return None
    names = names[1:] if names[:1] in (["self"], ["cls"]) else names
    return dict(zip(names, call.args, strict=False)) | {str(one.arg): one.value for one in call.keywords}


def _only_reads(call: ast.Call) -> bool:
    mode = (passed(call, ["file", "mode"]) or {}).get("mode", ast.Constant("r"))
    return isinstance(mode, ast.Constant) and mode.value in ("r", "rb", "rt")


def _parsed(path: Path) -> ast.Module:
    with opened(path) as file:
        if path.stat().st_size > MAX_BYTES:
            raise UnskewError(f"is larger than {MAX_BYTES >> 20} MB, the limit for a script.", path)
        source = file.read()
    try:
        compile(source, str(path), "exec", dont_inherit=True)  # finds what parsing alone lets through
        return ast.parse(source)
    except (SyntaxError, ValueError) as error:
        cause = f"is not valid Python: {getattr(error, 'msg', error)}."
        raise UnskewError(cause, path, getattr(error, "lineno", None)) from error
