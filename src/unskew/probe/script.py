"""`FILE.py:NAME`: execute the statements that NAME needs, and none of the rest of the script."""

import __future__

import ast
import builtins
import inspect
import symtable
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial, reduce
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from unskew.errors import UnskewError, choose, unknown_choice
from unskew.formats.kinds import opened
from unskew.probe.instance import instance_for, takes_nothing
from unskew.probe.runner import Raised, Runner
from unskew.recipe.sizes import Size

_MODULE = "unskew_script"
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_IMPORTS = (ast.Import, ast.ImportFrom)


class UserCode(NamedTuple):
    """The user's callable, and where it is."""

    function: Callable[..., Any]
    runner: Runner
    line: int | None
    name: str
    names: frozenset[str] = frozenset()  # if it is from a script: every name and attribute there


class _Statement(NamedTuple):
    node: ast.stmt
    binds: set[str]
    changes: set[str]  # as in `MEAN[0] = 1` and `steps.append(step)`
    uses: set[str]


def of_callable(function: Callable[..., Any]) -> UserCode:
    code = getattr(inspect.unwrap(function), "__code__", None)
    name = getattr(function, "__name__", type(function).__name__)
    return UserCode(function, Runner(code.co_filename if code else name), code and code.co_firstlineno, name)


def of_script(path: Path, name: str, size: Size | None) -> UserCode:
    tree = _parsed(path)
    statements = [_described(node) for node in _flattened(tree.body)]
    root, *attributes = name.split(".")
    defining = [one.node for one in statements if root in one.binds]
    if not defining:
        known = [one.node.name for one in statements if isinstance(one.node, _DEFINITIONS)]
        known += [name for one in statements if isinstance(one.node, ast.Assign) for name in one.binds]
        cause = unknown_choice("name", root, dict.fromkeys(known)) if known else "defines nothing."
        raise UnskewError(cause if name else f"needs a name after it, as in {path.name}:preprocess.", path)

    runner, module = Runner(str(path), script=True), ModuleType(_MODULE)
    module.__file__, runner.modules[_MODULE] = str(path.resolve()), module

    def member(owner: Any, name: str) -> Any:
        if isinstance(owner, Mapping):
            return choose("key", name, owner)
        if inspect.isclass(owner) and inspect.isfunction(inspect.getattr_static(owner, name, None)):
            owner = instance_for(owner, name, tree, size, runner.stand_ins.used)
        return getattr(owner, name)

    try:
        # One at a time, so that a library is stood in for as soon as it is imported.
        for node in _needed(statements, root):
            flags = __future__.annotations.compiler_flag
            program = compile(ast.Module([node], []), str(path), "exec", flags, dont_inherit=True)
            runner(partial(exec, program, vars(module)), loading=True)
        function = runner(lambda: _built(reduce(member, attributes, getattr(module, root))), loading=True)
    except Raised as error:
        raise UnskewError(f"cannot load {name}: it {error.cause}", path, error.line) from error
    if isinstance(function, Mapping) and function:
        raise UnskewError(f"{name} is a dict. Name one of its entries, as in {name}.{list(function)[-1]}.", path)
    if not callable(function):
        raise UnskewError(f"{name} is a {type(function).__name__}, not a function or a transform.", path)
    mentioned = {getattr(node, "attr", None) or getattr(node, "id", root) for node in ast.walk(tree)}
    return UserCode(function, runner, defining[-1].lineno, name, frozenset(map(str, mentioned)))


def _parsed(path: Path) -> ast.Module:
    with opened(path) as file:
        source = file.read()
    try:
        compile(source, str(path), "exec", dont_inherit=True)  # finds what parsing alone lets through
        return ast.parse(source)
    except (SyntaxError, ValueError) as error:
        cause = f"is not valid Python: {getattr(error, 'msg', error)}."
        raise UnskewError(cause, path, getattr(error, "lineno", None)) from error


def _built(found: Any) -> Any:
    """A transform's class, or a function that builds one, stands for the transform."""
    if not (inspect.isclass(found) or inspect.isfunction(found)) or not takes_nothing(found):
        return found
    if inspect.isclass(found) or not inspect.signature(found).parameters:
        return found()
    with suppress(Exception):  # then its arguments have defaults, but it still wants an image
        return made if callable(made := found()) else found
    return found


def _flattened(body: Iterable[ast.stmt]) -> Iterator[ast.stmt]:
    """The top level as it runs in a script, with one statement for each imported name."""
    for node in body:
        if isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'":
            yield from _flattened(node.body)
        elif isinstance(node, ast.Import):
            yield from (ast.copy_location(ast.Import([alias]), node) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names if node.module != "__future__" else ():
                yield ast.copy_location(ast.ImportFrom(node.module, [alias], node.level), node)
        else:
            yield node


def _described(node: ast.stmt) -> _Statement:
    table = symtable.symtable(f"from __future__ import annotations as _\n{ast.unparse(node)}", "script", "exec")
    binds = {one.get_name() for one in table.get_symbols() if one.is_assigned() or one.is_imported()} - {"_"}
    changes = set()
    for inner in () if isinstance(node, _DEFINITIONS) else ast.walk(node):
        if isinstance(inner, ast.Attribute | ast.Subscript) and isinstance(inner.ctx, ast.Store):
            changes.add(_root(inner))
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call) and isinstance(node.value.func, ast.Attribute):
        changes.add(_root(node.value.func))
    return _Statement(node, binds, changes, set(_globals(table)))


def _root(node: ast.expr) -> str:
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return node.id if isinstance(node, ast.Name) else ""


def _globals(table: symtable.SymbolTable) -> Iterator[str]:
    top = table.get_type() == "module"
    yield from (one.get_name() for one in table.get_symbols() if one.is_referenced() and (top or one.is_global()))
    for child in table.get_children():
        yield from _globals(child)


def _needed(statements: list[_Statement], name: str) -> list[ast.stmt]:
    """What runs after the script's own first call of `name` cannot be what that call needs."""
    first = next(at for at, one in enumerate(statements) if name in one.binds)
    calls = (at for at, one in enumerate(statements) if at > first and _calls(one, name))
    statements = statements[: next(calls, None)]
    libraries = {name for one in statements if isinstance(one.node, _IMPORTS) for name in one.binds}
    bound = {name for one in statements for name in one.binds} | set(dir(builtins)) | {"__file__"}

    kept: set[int] = set()
    # A function sees a name's last value; any other statement sees only what came before it.
    wanted = [(name, len(statements))]

    def keep(at: int) -> None:
        node = statements[at].node
        if at not in kept:
            kept.add(at)
            lazy = any(isinstance(inner, (*_DEFINITIONS, ast.Lambda)) for inner in ast.walk(node))
            wanted.extend((used, len(statements) if lazy else at) for used in statements[at].uses)

    for at, one in enumerate(statements):
        if "sys" in one.changes and ast.unparse(one.node).startswith("sys.path."):
            keep(at)
    while wanted:
        word, before = wanted.pop()
        for at, one in enumerate(statements[:before]):
            starred = isinstance(one.node, ast.ImportFrom) and one.node.names[0].name == "*" and word not in bound
            if word in one.binds or word in one.changes - libraries or starred:
                keep(at)
    return [statements[at].node for at in sorted(kept)]


def _calls(statement: _Statement, name: str) -> bool:
    if isinstance(statement.node, _DEFINITIONS) or name in statement.binds:
        return False
    called = (node.func for node in ast.walk(statement.node) if isinstance(node, ast.Call))
    return any(isinstance(one, ast.Name) and one.id == name for one in called)
