"""Which names a function binds, and which of its variables may still be read after each statement."""

import ast
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

Names = frozenset[str]
SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
_NONE: Names = frozenset()
_DRAINING = ("sum", "min", "max", "any", "all", "list", "tuple", "set", "frozenset", "dict", "sorted")
_DRAINING_METHODS = ("join", "fromiter", "fsum")


def own_nodes(roots: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """These nodes and all below them, short of the bodies of nested functions and classes."""
    stack = list(roots)
    while stack:
        yield (node := stack.pop())
        if isinstance(node, ast.comprehension):  # its target is not this function's
            stack += [node.iter, *node.ifs]
        elif not isinstance(node, SCOPES):
            stack += ast.iter_child_nodes(node)


def bound_names(roots: Iterable[ast.AST]) -> set[str]:
    names: set[str | None] = set()
    for node in own_nodes(roots):
        if isinstance(node, ast.Name):
            names.add(None if isinstance(node.ctx, ast.Load) else node.id)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        else:
            names.add(node.rest if isinstance(node, ast.MatchMapping) else getattr(node, "name", None))
    return {name for name in names if name}


def read_names(*roots: ast.AST | None) -> Names:
    names = set()
    for node in [node for root in roots if root for node in ast.walk(root)]:
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Store):
            names.add(node.id)
        elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            names.add(node.target.id)
        elif isinstance(node, ast.Nonlocal):
            names.update(node.names)
    return frozenset(names)


def drained(body: Sequence[ast.stmt]) -> set[ast.expr]:
    """The arguments whose items a call takes at once, so that nothing can change in between."""
    return {
        node.args[0]
        for node in own_nodes(body)
        if isinstance(node, ast.Call)
        and node.args
        and (getattr(node.func, "id", "") in _DRAINING or getattr(node.func, "attr", "") in _DRAINING_METHODS)
    }


def closed_over(body: Sequence[ast.stmt]) -> Names:
    """The names that nested functions and lazy generator expressions may read at any time."""
    at_once = drained(body)
    lazy = [
        x
        for x in own_nodes(body)
        if isinstance(x, SCOPES) or (isinstance(x, ast.GeneratorExp) and x not in at_once)
    ]
    return read_names(*lazy)


class _Exits(NamedTuple):
    after_break: Names
    after_continue: Names
    always: Names  # what a handler may read


def _surely_bound(targets: Iterable[ast.AST]) -> Names:
    found = [x for x in own_nodes(targets) if isinstance(x, ast.Name) and isinstance(x.ctx, ast.Store)]
    return frozenset([name.id for name in found])


class Liveness:
    """`after` has the live names where each statement goes on. For a loop, `after_step` has those that are
    live once a step has ended in any way, and `exposed` those that a step may read before it binds them.
    Every step binds those in `rebound`.
    """

    def __init__(self, body: Sequence[ast.stmt]) -> None:
        self.after: dict[ast.stmt, Names] = {}
        self.after_step: dict[ast.stmt, Names] = {}
        self.exposed: dict[ast.stmt, Names] = {}
        self.rebound: dict[ast.stmt, Names] = {}
        self._reads: dict[ast.AST | None, Names] = {}
        self._block(body, _NONE, _Exits(_NONE, _NONE, _NONE))

    def _read(self, node: ast.AST | None) -> Names:
        if node not in self._reads:
            self._reads[node] = read_names(node)
        return self._reads[node]

    def _block(self, statements: Sequence[ast.stmt], live: Names, exits: _Exits) -> Names:
        for statement in reversed(statements):
            live = self._before(statement, live | exits.always, exits)
        return live | exits.always

    def _before(self, node: ast.stmt, live: Names, exits: _Exits) -> Names:
        if isinstance(node, ast.Break | ast.Continue):
            live = exits.after_break if isinstance(node, ast.Break) else exits.after_continue
        elif isinstance(node, ast.Return | ast.Raise):
            live = _NONE
        live = self.after[node] = live | exits.always
        match node:
            case ast.Assign(targets):
                return live - _surely_bound(targets) | self._read(node)
            case ast.If(test, body, orelse):
                return self._read(test) | self._block(body, live, exits) | self._block(orelse, live, exits)
            case ast.For() | ast.While():
                return self._loop(node, live, exits)
            case ast.With(items, body):
                # A context manager may swallow an exception, and so skip the body's assignments.
                return live | self._block(body, live, exits) | read_names(*items)
            case ast.Try(body, handlers, orelse, finalbody):
                anywhere = live | exits.after_break | exits.after_continue | self._read(node)
                inside = exits._replace(always=exits.always | anywhere)
                for block in (body, *[handler.body for handler in handlers], orelse, finalbody):
                    self._block(block, live, inside)
                return anywhere
            case ast.Match(_, cases):
                return self._read(node).union(live, *[self._block(case.body, live, exits) for case in cases])
        return live | self._read(node)

    def _loop(self, node: ast.For | ast.While, live: Names, exits: _Exits) -> Names:
        head = self._read(node.test if isinstance(node, ast.While) else node.target)
        if node not in self.exposed:
            bound = _surely_bound([node.target]) if isinstance(node, ast.For) else _NONE
            self.exposed[node] = self._block(node.body, _NONE, _Exits(_NONE, _NONE, _NONE)) - bound | head
            own = frozenset(bound_names(node.body))
            self.rebound[node] = own - self._block(node.body, own, _Exits(own, own, _NONE)) | bound
        head = self.exposed[node] | self._block(node.orelse, live, exits)
        self.after_step[node] = head | live
        self._block(node.body, head, _Exits(live, head, exits.always))
        return head | live | self._read(getattr(node, "iter", None))
