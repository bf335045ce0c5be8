"""The syntax tree of a function, from source that still compiles to its code."""

import __future__

import ast
import functools
import linecache
import sys
import warnings
from collections.abc import Iterator, Sequence
from types import CodeType
from typing import Any, NamedTuple

from lazytensor.capture.parsing import parse

FunctionNode = ast.FunctionDef | ast.Lambda
_ANNOTATIONS = __future__.annotations.compiler_flag
_TOP_LEVEL_AWAIT = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT  # as in a notebook
_CONTINUATIONS = ("#", ")", "]", "}", "else:", "elif ", "except ", "except:", "finally:")


class Parsed(NamedTuple):
    """A function's node, and the code that this node compiles to."""

    node: FunctionNode
    code: CodeType


def parsed(code: CodeType, namespace: dict[str, Any]) -> Parsed | None:
    is_unpickled = code.co_filename in ("", "<dynamic-code>")  # as cloudpickle leaves it
    file = str(namespace.get("__file__")) if is_unpickled else code.co_filename
    for text in _texts(code, file, namespace):
        module = _module(text, file, code.co_flags & _ANNOTATIONS)
        if module is not None and (found := module.find(code)) is not None:
            return found
    return None


def _texts(code: CodeType, file: str, namespace: dict[str, Any]) -> Iterator[str]:
    """Where its source may be: as it was cached, as the file is now, in the prompt's history, or after -c."""
    yield "".join(linecache.getlines(file, namespace))
    linecache.checkcache(file)
    yield "".join(linecache.getlines(file, namespace))
    if from_prompt := getattr(linecache, "_getlines_from_code", None):
        yield "".join(from_prompt(code))
    if file == "<stdin>":
        yield from _typed(code)
    if file == "<string>" and "-c" in sys.orig_argv[:-1]:
        yield sys.orig_argv[sys.orig_argv.index("-c") + 1]


def _typed(code: CodeType) -> Iterator[str]:
    """The statements that may have defined it at a prompt before Python 3.13, from the last back."""
    history: Any = sys.modules.get("readline")
    text, mark = "", "lambda" if code.co_name == "<lambda>" else f"def {code.co_name}"
    for at in range(history.get_current_history_length() if history else 0, 0, -1):
        text = f"{history.get_history_item(at)}\n{text}"
        if not (text[0].isspace() or text.startswith(_CONTINUATIONS)):
            yield from [text] * (mark in text)
            text = ""


class _Module:
    def __init__(self, text: str, file: str, flags: int) -> None:
        self._tree, self._file, self._flags = parse(text, file), file, flags | _TOP_LEVEL_AWAIT
        self._whole = self._compiled(self._tree.body)
        self._functions: dict[ast.stmt, list[FunctionNode]] = {}

    def _compiled(self, body: list[ast.stmt]) -> list[CodeType]:
        code = compile(ast.Module(body, []), self._file, "exec", self._flags, dont_inherit=True)
        return list(_nested(code))

    def find(self, code: CodeType) -> Parsed | None:
        twins = [twin for twin in self._whole if _matches(code, twin)]
        if not twins:  # a notebook compiles each statement alone, which changes calls of what it imports
            for statement in self._statements_at(code):
                twins += [twin for twin in self._compiled([statement]) if _matches(code, twin)]
        twins.sort(key=lambda twin: (twin.co_firstlineno != code.co_firstlineno, twin != code))
        node = node_for(twins[0], list(self._functions_near(twins[0]))) if twins else None
        return Parsed(node, twins[0]) if isinstance(node, FunctionNode) else None

    def _statements_at(self, code: CodeType) -> list[ast.stmt]:
        return [x for x in self._tree.body if first_line(x) <= code.co_firstlineno <= (x.end_lineno or 0)]

    def _functions_near(self, code: CodeType) -> Iterator[FunctionNode]:
        for statement in self._statements_at(code):
            if statement not in self._functions:
                self._functions[statement] = [x for x in _mangled(statement) if isinstance(x, FunctionNode)]
            yield from self._functions[statement]


@functools.lru_cache(maxsize=32)
def _module(text: str, file: str, flags: int) -> _Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):  # the import has given them
            return _Module(text, file, flags) if text else None
    except (SyntaxError, ValueError, RecursionError):
        return None


def _nested(code: CodeType) -> Iterator[CodeType]:
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield inner
            yield from _nested(inner)


def _matches(code: CodeType, twin: CodeType) -> bool:
    if code.co_name != twin.co_name or code.co_freevars != twin.co_freevars:
        return False
    if any("@pytest_ar" in each.co_names for each in (code, *_nested(code))):
        # pytest rewrites asserts as it imports, so only the place and the names can be compared.
        return code.co_firstlineno == twin.co_firstlineno and set(twin.co_varnames) <= set(code.co_varnames)
    return _essence(code) == _essence(twin)


def _essence(code: CodeType) -> tuple[Any, ...]:
    constants = [_essence(x) if isinstance(x, CodeType) else _constant(x) for x in code.co_consts]
    counts = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount
    return code.co_code, code.co_names, code.co_varnames, code.co_cellvars, counts, constants


def _constant(value: Any) -> Any:
    return value if isinstance(value, frozenset) else repr(value)


def first_line(node: Any) -> int:
    return int(min([node.lineno, *[each.lineno for each in getattr(node, "decorator_list", ())]]))


def node_for(code: CodeType, nodes: Sequence[Any]) -> Any:
    """The definition among `nodes` that `code` was compiled from."""
    found = [
        node
        for node in nodes
        if getattr(node, "name", "<lambda>") == code.co_name and first_line(node) == code.co_firstlineno
    ]
    if len(found) > 1:  # lambdas on one line: it is the innermost that spans all the instructions
        spans = [(a, c, b, d) for a, b, c, d in code.co_positions() if a and b and c is not None and d]
        found = [node for node in found if spans and all(_spans(node.body, *span) for span in spans)]
        found.sort(key=lambda node: -node.col_offset)
    return found[0] if found else None


def _spans(node: Any, line: int, column: int, end_line: int, end_column: int) -> bool:
    starts_before = (node.lineno, node.col_offset) <= (line, column)
    return bool(starts_before and (end_line, end_column) <= (node.end_lineno, node.end_col_offset))


def _mangled(root: ast.AST) -> Iterator[ast.AST]:
    """Every node, with the private names in classes changed as the compiler changes them."""
    stack = [(root, "")]
    while stack:
        node, owner = stack.pop()
        field = {ast.Name: "id", ast.Attribute: "attr", ast.arg: "arg"}.get(type(node))
        if owner and field and (name := getattr(node, field)).startswith("__") and not name.endswith("__"):
            setattr(node, field, f"_{owner}{name}")
        owner = node.name.lstrip("_") if isinstance(node, ast.ClassDef) else owner
        stack += [(child, owner) for child in ast.iter_child_nodes(node)]
        yield node
