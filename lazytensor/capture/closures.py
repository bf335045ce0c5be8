"""Functions and classes that a walked function defines. They are real ones, closed over its real cells."""

from __future__ import annotations

import ast
import builtins
import warnings
from collections.abc import Sequence
from types import CellType, CodeType, FunctionType
from typing import Any

from lazytensor.capture import native
from lazytensor.capture.frames import Frame
from lazytensor.capture.journal import Variable
from lazytensor.capture.liveness import bound_names, own_nodes, read_names
from lazytensor.capture.parsing import parse
from lazytensor.capture.reaching import Reach
from lazytensor.capture.session import active

_ARGUMENT = ".items"


def function_of(frame: Frame, code: CodeType) -> FunctionType:
    session, cells = frame.session, []
    for name in code.co_freevars:
        place = frame.variables.get(name)
        if isinstance(place, Variable):
            session.cells[id(place.owner)] = place
        cells.append(place.owner if place else CellType())
    function = FunctionType(code, frame.namespace, None, None, tuple(cells))
    session.journal.note_birth(function)
    return function


def class_of(body: FunctionType, name: str, bases: Sequence[Any], keywords: dict[str, Any]) -> Any:
    """A class, whose body runs as it is."""
    hooks = [vars(kind).get("__init_subclass__") for base in bases for kind in getattr(base, "__mro__", ())]
    found = native.run(
        Reach([body, *hooks]), lambda: builtins.__build_class__(body, name, *bases, **keywords)
    )
    active().journal.note_birth(found)
    return found


def _compiled(frame: Frame, node: Any) -> CodeType | None:
    """A function of one argument that does what a loop or a comprehension does, to the frame's variables."""
    parts = list(own_nodes([node]))
    leaves = any(isinstance(x, ast.Break | ast.Continue) for x in own_nodes(getattr(node, "orelse", ())))
    if leaves or any(
        isinstance(x, ast.Return | ast.Yield | ast.YieldFrom | ast.Global | ast.Nonlocal) for x in parts
    ):
        return None
    if not {"super", "locals", "vars"}.isdisjoint(used := read_names(node) | bound_names([node])):
        return None
    given = ast.Name(_ARGUMENT, ast.Load())
    if isinstance(node, ast.stmt):
        statement: Any = (
            ast.For(node.target, given, node.body, node.orelse) if isinstance(node, ast.For) else node
        )
    else:
        first, *rest = node.generators
        clauses = [ast.comprehension(first.target, given, first.ifs, 0), *rest]
        item = ast.Tuple([node.key, node.value], ast.Load()) if isinstance(node, ast.DictComp) else node.elt
        statement = ast.Return(ast.ListComp(item, clauses))
    own = sorted(used.intersection(frame.variables) - frame.definition.globals)
    others = sorted(bound_names([node]).difference(own))
    module: Any = parse(f"def outer({', '.join(own)}):\n def inner(items): pass")
    inner = module.body[0].body[0]
    inner.args.args[0].arg = _ARGUMENT
    inner.body = [*([ast.Nonlocal(own)] if own else []), *([ast.Global(others)] if others else []), statement]
    for added in inner.body:
        ast.fix_missing_locations(ast.copy_location(added, node))
    with warnings.catch_warnings(action="ignore"):  # the import has given them
        code = compile(module, frame.definition.code.co_filename, "exec")
    for _ in range(2):
        code = next(x for x in code.co_consts if isinstance(x, CodeType))
    return code.replace(co_name=frame.definition.code.co_name)


def as_concrete(frame: Frame, node: ast.AST, iterable: Any = None) -> Sequence[Any] | None:
    """Run a loop or a comprehension at Python's own speed, if nothing traced is within its reach.

    This gives None if it has not run, and otherwise a comprehension's items.
    """
    if frame.namespace.get("__package__") == __package__:  # the prelude, whose rules have looked already
        return None
    if node not in frame.definition.compiled:
        frame.definition.compiled[node] = _compiled(frame, node)
    if (code := frame.definition.compiled[node]) is None:
        return None
    function = function_of(frame, code)
    if (reach := native.concrete_reach(iterable, function)) is None:
        return None
    is_lazy = isinstance(node, ast.GeneratorExp)
    try:
        return native.run(reach, lambda: function(iterable), all_or_nothing=is_lazy) or ()
    except Exception:
        if not is_lazy:
            raise
        return None  # whoever takes its items may stop before that
