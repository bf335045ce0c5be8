"""What the walker knows of a function: its statements, its variables, and a real frame for each line."""

from __future__ import annotations

import ast
import inspect
import weakref
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType
from typing import Any

from lazytensor.caching import cached_property
from lazytensor.capture import source
from lazytensor.capture.liveness import (
    SCOPES,
    Liveness,
    bound_names,
    closed_over,
    drained,
    own_nodes,
    read_names,
)
from lazytensor.capture.parsing import parse

ITERABLE = ".0"  # the variable of a comprehension that holds its first iterable
Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
_ASYNCHRONOUS = inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


def _caller() -> CodeType:
    """The code of a function that only calls another. It has no columns, so a traceback marks none."""
    tree = parse("lambda _callee, /, *args, **kwargs: _callee(*args, **kwargs)", mode="eval")
    for node in ast.walk(tree):
        if hasattr(node, "col_offset"):
            vars(node).update(col_offset=-1, end_col_offset=-1)
    return next(x for x in compile(tree, "", "eval").co_consts if isinstance(x, CodeType))


_CALLER = _caller()


def is_line(code: CodeType) -> bool:
    """Whether this code stands for one of the user's lines."""
    return code.co_varnames == _CALLER.co_varnames


class Definition:
    """The body of a function, or of a comprehension, which is a generator within the `code` around it."""

    def __init__(
        self, code: CodeType, body: list[ast.stmt], parameters: list[str], variables: set[str]
    ) -> None:
        self.code, self.body, self.parameters = code, body, parameters
        nodes = list(own_nodes(body))
        self.globals = {name for node in nodes if isinstance(node, ast.Global) for name in node.names}
        outer = {name for node in nodes if isinstance(node, ast.Nonlocal) for name in node.names}
        self.variables = frozenset({*parameters, *variables} - self.globals - outer)
        self.is_generator = any(isinstance(node, ast.Yield | ast.YieldFrom) for node in nodes)
        sees_all = not {"locals", "vars", "super"}.isdisjoint(read_names(*body))
        self.shared = self.variables if sees_all else self.variables & closed_over(body)
        self.drained = drained(body)
        self._literals = tuple([x.value for x in nodes if isinstance(x, ast.Constant)])
        loops = [x for x in nodes if isinstance(x, ast.For | ast.While)]
        self.nests = {x for x in loops if any(isinstance(y, ast.For | ast.While) for y in own_nodes(x.body))}
        self._lines: dict[int, CodeType] = {}
        self.compiled: dict[ast.AST, CodeType | None] = {}  # loops, to run as they are
        self._inner: dict[ast.AST, Any] = {}

    @classmethod
    def of(cls, node: source.FunctionNode, code: CodeType) -> Definition:
        body: Any = node.body
        if isinstance(node, ast.Lambda):
            body = [ast.copy_location(ast.Return(body), body)]
        rest = [node.args.vararg, node.args.kwarg]
        parameters = [
            x.arg for x in (*node.args.posonlyargs, *node.args.args, *node.args.kwonlyargs, *rest) if x
        ]
        return cls(code, body, parameters, bound_names(body))

    @cached_property
    def liveness(self) -> Liveness:
        return Liveness(self.body)

    @cached_property
    def bind(self) -> CodeType:
        """Code with the same parameters that gives their values, so that Python itself matches arguments."""
        code = self.code
        stub = eval(f"lambda {', '.join(self.parameters)}: [{', '.join(self.parameters)}]").__code__
        stars = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS
        found: CodeType = stub.replace(
            co_argcount=code.co_argcount,
            co_posonlyargcount=code.co_posonlyargcount,
            co_kwonlyargcount=code.co_kwonlyargcount,
            co_flags=stub.co_flags | code.co_flags & stars,
            co_name=code.co_name,
            co_qualname=code.co_qualname,
        )
        return found

    def line(self, number: int, namespace: dict[str, Any]) -> Callable[..., Any]:
        """What calls a function from this line, as errors, warnings and the origins of nodes then show."""
        if number not in self._lines:
            self._lines[number] = _CALLER.replace(
                co_filename=self.code.co_filename,
                co_firstlineno=number,
                co_name=self.code.co_name,
                co_qualname=self.code.co_qualname,
                co_consts=_CALLER.co_consts + self._literals,
            )
        return FunctionType(self._lines[number], namespace)

    def code_of(self, node: ast.AST) -> CodeType:
        """The code of a function or class that is defined here."""
        if node not in self._inner:
            nodes = [x for x in own_nodes(self.body) if isinstance(x, SCOPES)]
            nodes += [
                x for each in nodes for x in ast.walk(each) if isinstance(x, ast.Lambda) and x is not each
            ]
            found = [code for code in _direct(self.code) if source.node_for(code, nodes) is node]
            # A lambda that gives a constant has no instruction with a place.
            code = self._inner[node] = found[0] if found else _alone(node, self.code)
            if isinstance(node, source.FunctionNode):
                remember(code, Definition.of(node, code))
        found_code: CodeType = self._inner[node]
        return found_code

    def generator_of(self, node: Comprehension) -> Definition:
        if node not in self._inner:
            item = (
                ast.Tuple([node.key, node.value], ast.Load()) if isinstance(node, ast.DictComp) else node.elt
            )
            statement: ast.stmt = ast.Expr(ast.Yield(item))
            for clause in reversed(node.generators):
                for test in reversed(clause.ifs):
                    statement = ast.If(test, [statement], [])
                iterable = ast.Name(ITERABLE, ast.Load()) if clause is node.generators[0] else clause.iter
                statement = ast.For(clause.target, iterable, [statement], [])
            ast.fix_missing_locations(ast.copy_location(statement, node))
            targets = bound_names([clause.target for clause in node.generators])
            self._inner[node] = Definition(self.code, [statement], [ITERABLE], targets)
        found: Definition = self._inner[node]
        return found


def _direct(code: CodeType) -> Iterator[CodeType]:
    """The code of what is defined in `code` itself, or in its comprehensions."""
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            is_scope = inner.co_name.startswith("<") and inner.co_name != "<lambda>"
            yield from _direct(inner) if is_scope else [inner]


def _alone(node: Any, around: CodeType) -> CodeType:
    return next(_direct(compile(ast.Expression(node), around.co_filename, "eval")))


# By id, since equal code objects may come from different files.
_definitions: dict[int, tuple[weakref.ref[CodeType], Definition | None]] = {}


def remember(code: CodeType, definition: Definition | None) -> None:
    if definition is not None and definition.code is code:  # which must not keep its own key alive
        definition.code = code.replace()
    key, forget = id(code), _definitions.pop
    _definitions[key] = weakref.ref(code, lambda _: forget(key, None)), definition


def definition_of(function: FunctionType) -> Definition | None:
    """None where there is no source, or it has changed, or the function is a coroutine."""
    code = function.__code__
    if id(code) not in _definitions:
        found = None if code.co_flags & _ASYNCHRONOUS else source.parsed(code, function.__globals__)
        remember(code, found and Definition.of(*found))
    return _definitions[id(code)][1]
