"""Find the statements of a script that a name needs (a program slice).

The main program, which is the `__main__` block and what it calls, is never run. Only its plain settings are taken.
"""

import ast
import builtins
import copy
import re
import symtable
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from unskew.probe.script_source import (
    Definition,
    Function,
    ScriptSource,
    last_name,
    local_names,
    names_in,
    parameters,
    passed,
    root_name,
    stores,
)

_MAIN_TESTS = ("__name__ == '__main__'", "'__main__' == __name__")
# Calls that change their object or their arguments, by name.
_CHANGING = re.compile(
    r"append|extend|insert|pop|remove|clear|reverse|sort|fill|copyto|setattr|setdefault|add_argument|\w*[a-z]_"
    r"|_?(init|set|load|config|update|merge|apply|reset|use|enable|disable)\w*"
)
_READS_ENVIRONMENT = re.compile(r"getenv|environ\.get|environ\[[^]]*\](?! = )")
_DEEPEST_CALL = 3


@dataclass(frozen=True, eq=False)
class Statement:
    node: ast.stmt
    binds: frozenset[str]
    changes: frozenset[str]  # as in `MEAN[0] = 1`, `steps.append(step)` and `setup()`
    uses: frozenset[str]
    in_main: bool
    runnable: bool  # false for the main program's own work


class Slicer:
    """`target` is the function that will be probed. What the script does once it has used that is left out."""

    def __init__(self, source: ScriptSource, target: str) -> None:
        self.source, self._target = source, target
        self._callers = self._reaching(target)
        self._entered: set[str] = set()
        self._originals: dict[str, set[str]] = {}  # `part = CONFIG["a"]` makes `part` another name for CONFIG
        self._reads_environment = bool(_READS_ENVIRONMENT.search(ast.unparse(source.tree)))
        self.statements = list(self._flattened(source.tree.body, in_main=False))
        first = next((at for at, one in enumerate(self.statements) if self._uses_result(one.node)), None)
        later = self.statements[first:] if first is not None else []
        last = max((at for at, one in enumerate(later) if self._calls_target(one.node)), default=0)
        self._before, self._between = self.statements[:first], later[: last + 1]

    def needed(self, names: Iterable[str]) -> tuple[list[Statement], set[str]]:
        """The statements in order, and all the names that they need."""
        statements = self._before
        bound = {name for one in statements for name in one.binds} | set(dir(builtins)) | {"__file__"}
        # A function sees a name's last value; any other statement sees only what came before it.
        wanted, kept, words = [(name, len(statements)) for name in names], set[int](), set[str]()

        def keep(at: int) -> None:
            if at not in kept and statements[at].runnable:
                lazy = any(isinstance(inner, Definition | ast.Lambda) for inner in ast.walk(statements[at].node))
                wanted.extend((used, len(statements) if lazy else at) for used in statements[at].uses)
            kept.add(at)

        for at, one in enumerate(statements):
            if ast.unparse(one.node).startswith("sys.path."):
                keep(at)
        while wanted:
            word, before = wanted.pop()
            words.add(word)
            for at, one in enumerate(statements[:before]):
                starred = isinstance(one.node, ast.ImportFrom) and one.node.names[0].name == "*" and word not in bound
                if word in one.binds or word in one.changes or starred:
                    keep(at)
        return [statements[at] for at in sorted(kept)], words

    def changed_elsewhere(self, words: set[str]) -> dict[str, int]:
        """Those of the needed names that change between two calls, or in a function that is not run; and the line."""
        found = {word: one.node.lineno for one in self._between for word in (one.binds | one.changes) & words}
        called = self._entered | words | {self._target}
        for name, function in self.source.functions.items():
            found |= dict.fromkeys(self._own_changes(function) & words if name not in called else (), function.lineno)
        return found

    def _flattened(self, body: Iterable[ast.stmt], in_main: bool, depth: int = 0) -> Iterator[Statement]:
        """In the order in which the script runs, with one statement for each imported name."""
        for node in body:
            if isinstance(node, ast.If) and ast.unparse(node.test) in _MAIN_TESTS:
                yield from self._flattened(node.body, True, depth)
            elif isinstance(node, ast.Import | ast.ImportFrom):
                yield from (self._described(one, in_main) for one in _single_imports(node))
            elif depth < _DEEPEST_CALL and (inner := self._inlined(node, in_main)) is not None:
                yield from self._flattened(inner, True, depth + 1)
            elif in_main and isinstance(node, ast.Try | ast.With) and not self.source.is_plain(node):
                opened = [
                    ast.Assign([one.optional_vars], one.context_expr)
                    for one in getattr(node, "items", ())
                    if one.optional_vars
                ]
                yield from self._flattened([*(_at(one, node) for one in opened), *node.body], True, depth)
            elif not isinstance(node, ast.Global | ast.Return):
                yield self._described(node, in_main)

    def _inlined(self, node: ast.stmt, in_main: bool) -> list[ast.stmt] | None:
        """The body of `main()`, or of a function that the main program calls, with its own variables renamed."""
        call = node.value if isinstance(node, ast.Expr) else None
        if isinstance(call, ast.Call) and last_name(call.func) == "exit" and call.args:
            call = call.args[0]
        name = call.func.id if isinstance(call, ast.Call) and isinstance(call.func, ast.Name) else ""
        function = self.source.functions.get(name)
        if (
            not (function and isinstance(call, ast.Call))
            or name == self._target
            or not (in_main or name in self._callers)
        ):
            return None
        self._entered.add(name)
        given = passed(call, parameters(function)) or {}
        new_names = {local: f"{name}__{local}" for local in local_names(function)}
        new_names |= {parameter: value.id for parameter, value in given.items() if isinstance(value, ast.Name)}
        body = copy.deepcopy(function.body)
        for one in (inner for statement in body for inner in ast.walk(statement) if isinstance(inner, ast.Name)):
            one.id = new_names.get(one.id, one.id)
        values = {
            new_names[key]: value
            for key, value in given.items()
            if key in new_names and not isinstance(value, ast.Name)
        }
        return [*(_at(ast.Assign([ast.Name(key, ast.Store())], value), node) for key, value in values.items()), *body]

    def _described(self, node: ast.stmt, in_main: bool) -> Statement:
        try:
            table = symtable.symtable(
                f"from __future__ import annotations as _\n{ast.unparse(self._used_part(node))}", "script", "exec"
            )
            binds = {one.get_name() for one in table.get_symbols() if one.is_assigned() or one.is_imported()} - {"_"}
            uses = set(_globals(table))
        except SyntaxError:  # inlined, and valid only inside a function
            binds, uses = {root_name(one) for one in stores(node)}, names_in(node)
        changes = set() if isinstance(node, Definition) else self._changes(node)
        is_setting = isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign | ast.Expr | ast.With | ast.If)
        is_harmless = isinstance(node, Definition | ast.Import | ast.ImportFrom)
        runnable = not in_main or is_harmless or (is_setting and self.source.is_plain(node))
        sets_environment = "environ" in ast.unparse(node) and self._reads_environment
        changes = {name for name in changes if not self.source.is_library(name) or sets_environment}
        changes |= {original for name in changes for original in self._originals.get(name, ())}
        if isinstance(node, ast.Assign) and (original := _part_of(node.value)) and not self.source.is_library(original):
            self._originals |= {name: {original, *self._originals.get(original, ())} for name in binds}
        return Statement(node, frozenset(binds), frozenset(changes), frozenset(uses), in_main, runnable)

    def _used_part(self, node: ast.stmt) -> ast.stmt:
        """Of the target's class, only the methods that the target or the constructor can reach."""
        if not isinstance(node, ast.ClassDef):
            return node
        methods = {one.name: one for one in node.body if isinstance(one, Function)}
        has_base = set(map(last_name, node.bases)) - {"object"}  # which may call any method
        if self._target not in methods or has_base:
            return node
        reached, waiting = set[str](), [self._target, "__init__"]
        while waiting:
            if (name := waiting.pop()) in methods and name not in reached:
                reached.add(name)
                waiting += map(last_name, ast.walk(methods[name]))
        used = copy.copy(node)
        used.body = [one if getattr(one, "name", self._target) in reached else _signature(one) for one in node.body]
        return used

    def _changes(self, node: ast.AST, depth: int = _DEEPEST_CALL) -> set[str]:
        """The names whose objects a statement may change, also through the script's functions."""
        found = {root_name(one) for one in stores(node) if not isinstance(one, ast.Name)}
        discarded = {one.value for one in ast.walk(node) if isinstance(one, ast.Expr)}
        for call in (one for one in ast.walk(node) if isinstance(one, ast.Call)):
            name, root = last_name(call.func), root_name(call.func)
            function = self.source.functions.get(name) if name == root else None
            if name == self._target or (function and not depth):
                continue
            if function:
                given, inner = passed(call, parameters(function)) or {}, self._changes(function, depth - 1)
                found |= self._own_changes(function, depth - 1) | {
                    root_name(given[one]) for one in inner & given.keys()
                }
            elif call in discarded and (_CHANGING.fullmatch(name) or self._sets_attributes(name)):
                found |= {root, *self._imported_with(root)}
                is_own_function = name == root or (root in self.source.imports and not self.source.is_library(root))
                found |= set(map(root_name, call.args)) if is_own_function or name == "copyto" else set()
        return found - {""}

    def _own_changes(self, function: Function, depth: int = _DEEPEST_CALL) -> set[str]:
        assigned = {one.id for one in stores(function) if isinstance(one, ast.Name)}
        return (assigned | self._changes(function, depth)) - local_names(function)

    def _sets_attributes(self, method: str) -> bool:
        methods = (node for node in self.source.nodes if isinstance(node, Function) and node.name == method)
        return method not in self._callers and any(root_name(one) == "self" for node in methods for one in stores(node))

    def _imported_with(self, name: str) -> set[str]:
        """`setup()` of a module beside the script may change the `CONFIG` of that module."""
        module = self.source.imports.get(name, "").rpartition(".")[0]
        same = {other for other, full in self.source.imports.items() if module and full.rpartition(".")[0] == module}
        return {other for other in same if not self.source.calls_of(other)}

    def _reaching(self, target: str) -> set[str]:
        """The target, and the functions and methods that lead to it."""
        found, waiting = set[str](), [target]
        while waiting:
            if (name := waiting.pop()) not in found:
                found.add(name)
                waiting += [
                    one.name for call in self.source.calls_of(name) if (one := self.source.function_around(call))
                ]
        return found - {"__init__"}

    def _calls_target(self, node: ast.stmt) -> bool:
        calls = (one for one in ast.walk(node) if isinstance(one, ast.Call))
        own = filter(self.source.is_own_call, calls)
        return not isinstance(node, Definition) and any(last_name(one.func) in self._callers for one in own)

    def _uses_result(self, node: ast.stmt) -> bool:
        """A call whose result is dropped is a warm-up."""
        is_warm_up = isinstance(node, ast.Expr) and last_name(getattr(node.value, "func", node)) == self._target
        defines = self._target in map(last_name, stores(node))
        return self._calls_target(node) and not (is_warm_up or defines)


def _part_of(value: ast.expr) -> str:
    is_lookup = isinstance(value, ast.Call) and last_name(value.func) in ("get", "setdefault")
    return root_name(getattr(value, "func", value) if is_lookup else value)


def _signature(node: ast.stmt) -> ast.stmt:
    """A method without its body. Its decorators and defaults are evaluated all the same."""
    if not isinstance(node, Function):
        return node
    empty = copy.copy(node)
    empty.body = [ast.Pass()]
    return empty


def _single_imports(node: ast.Import | ast.ImportFrom) -> list[ast.stmt]:
    if isinstance(node, ast.Import):
        return [_at(ast.Import([alias]), node) for alias in node.names]
    names = node.names if node.module != "__future__" else []
    return [_at(ast.ImportFrom(node.module, [alias], node.level), node) for alias in names]


def _at(new: ast.stmt, old: ast.stmt) -> ast.stmt:
    return ast.fix_missing_locations(ast.copy_location(new, old))


def _globals(table: symtable.SymbolTable) -> Iterator[str]:
    top = table.get_type() == "module"
    yield from (one.get_name() for one in table.get_symbols() if one.is_referenced() and (top or one.is_global()))
    for child in table.get_children():
        yield from _globals(child)
