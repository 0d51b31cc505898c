"""An object on which to call one method. Constructors often load an engine, so only what the method needs is run."""

import ast
import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from unskew.probe.arguments import values_for
from unskew.probe.script_source import Function, ScriptSource, last_name, names_in, root_name, stores
from unskew.recipe.sizes import Size


def takes_nothing(function: Callable[..., Any]) -> bool:
    try:
        inspect.signature(function).bind()
    except TypeError:
        return False
    return True


class InstanceMaker:
    def __init__(self, owner: Any, method: str, source: ScriptSource) -> None:
        self.owner, self.source, self.words = owner, source, _reached_names(owner, method)
        constructor = owner.__init__
        self.needed = self.words & _reached_names(owner, "__init__") if inspect.isfunction(constructor) else set()
        home = getattr(constructor, "__qualname__", "").split(".")[-2:][0]
        self.classes = [node for node in source.nodes if isinstance(node, ast.ClassDef) and node.name == home]
        methods = [one for node in self.classes for one in node.body if isinstance(one, Function)]
        self.body = [node for one in methods if one.name == "__init__" for node in one.body]

    def relevant_parameters(self) -> list[str]:
        """Those of the constructor that can reach the method."""
        parameters = list(inspect.signature(self.owner).parameters) if self.needed else []
        wanted, read = {f"self.{word}" for word in self.needed}, set[str]()
        for node in reversed(self.body):
            if (wanted | read) & set(_stored(node)) or "super()" in ast.unparse(node):
                read |= names_in(node)
                wanted |= {ast.unparse(one) for one in ast.walk(node) if isinstance(one, ast.Attribute)}
        return [name for name in parameters if name in read or not self.body]

    def set_elsewhere(self) -> dict[str, int]:
        """The attributes that the method reads and that other code sets, each with its line."""
        reached = self.words | _reached_names(self.owner, "__init__")
        found = {}
        for target in stores(self.source.tree):
            if isinstance(target, ast.Attribute) and target.attr in self.words:
                function = self.source.function_around(target)
                in_class = bool({*self.source.ancestors(target)} & {*self.classes})
                if not (function and function.name in reached) and (in_class or root_name(target) != "self"):
                    found[target.attr] = target.lineno
        for method in (one for node in self.classes for one in node.body if isinstance(one, Function)):
            if method.name not in reached and {"__dict__", "setattr", "vars"} & set(map(last_name, ast.walk(method))):
                found |= dict.fromkeys(sorted(self.needed & {*self._attributes()}), method.lineno)
        return found

    def _attributes(self) -> list[str]:
        return [last_name(one) for node in self.body for one in stores(node) if root_name(one) == "self"]

    def make(self, arguments: Mapping[str, Any], size: Size | None, stood_in: set[str]) -> Any:
        """The whole constructor is run if it needs no more than `arguments`, and works."""
        owner = self.owner
        instance = owner.__new__(owner)
        if not self.needed:
            return instance
        with suppress(Exception):
            return owner(**arguments)
        parameters = inspect.signature(owner).parameters.values()
        names = {one.name: value for one in parameters for value in values_for(one.name, size)[:1]}
        names |= {one.name: one.default for one in parameters if one.default is not one.empty}
        names |= {**arguments, "self": instance}
        for node in self._plain_settings():
            with suppress(Exception):  # it needs the engine, and the method's own error will name what is missing
                exec(ast.unparse(node), owner.__init__.__globals__, names)
        for word in self.needed - set(dir(instance)):
            for value in values_for(word, size)[:1]:
                setattr(instance, word, value)
        stood_in.add(f"constructor of {owner.__name__} (only its plain settings{' and --size' * bool(size)} were used)")
        return instance

    def _plain_settings(self) -> list[ast.stmt]:
        """The constructor's `self.x = ...` where x is set nowhere else, and the value opens nothing."""
        stored = [place for node in self.classes for place in _stored(node)]
        changed = {place for node in self.body for place in _stored(node)}

        def plain(node: ast.stmt) -> bool:
            once = all(place.startswith("self.") and stored.count(place) == 1 for place in _stored(node))
            is_assignment = isinstance(node, ast.Assign | ast.AnnAssign)
            return is_assignment and once and not names_in(node) & changed and self.source.is_plain(node)

        return list(filter(plain, self.body))


def _reached_names(owner: Any, method: str) -> set[str]:
    """Every name and attribute in a method, and in the methods that it reaches."""
    found, waiting = set(), [method]
    while waiting:
        if (word := waiting.pop()) not in found:
            found.add(word)
            member = inspect.getattr_static(owner, word, None)
            waiting += member.__code__.co_names if inspect.isfunction(member) else ()
    return found


def _stored(node: ast.AST) -> list[str]:
    """What is assigned, or changed as in `self.mean[0] = 1` and `self.steps.append(step)`."""
    calls = [one.value.func for one in ast.walk(node) if isinstance(one, ast.Expr) and isinstance(one.value, ast.Call)]
    owners = [one.value for one in calls if isinstance(one, ast.Attribute) and isinstance(one.value, ast.Attribute)]
    return [ast.unparse(one.value if isinstance(one, ast.Subscript) else one) for one in (*stores(node), *owners)]
