"""Whether a pattern of a `match` statement fits a value."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Sequence
from typing import Any

from lazytensor.capture import attributes, expressions, items, iteration, members, operators
from lazytensor.capture.branches import branch, definite, distributed
from lazytensor.capture.frames import Frame
from lazytensor.capture.identity import identical

_OWN_MATCH = (bool, bytes, dict, float, frozenset, int, list, set, str, tuple)


def _all(tests: Sequence[Callable[[], Any]]) -> Any:
    return branch(tests[0](), lambda: _all(tests[1:]), lambda: False) if tests else True


@distributed
def matches(frame: Frame, pattern: ast.pattern, value: Any) -> Any:
    """A bool, or a Tensor. It binds the pattern's names on the way."""
    session, value = frame.session, definite(value)

    def each(patterns: Sequence[ast.pattern], read: Callable[[int], Any]) -> Any:
        return _all([lambda at=at, x=x: matches(frame, x, read(at)) for at, x in enumerate(patterns)])

    match pattern:
        case ast.MatchValue(node):
            return operators.truth(operators.binary(operator.eq, value, expressions.evaluate(frame, node)))
        case ast.MatchSingleton(constant):
            return identical(value, constant)
        case ast.MatchOr([first, *rest]):
            return branch(
                matches(frame, first, value),
                lambda: True,
                lambda: bool(rest) and matches(frame, ast.MatchOr(rest), value),
            )
        case ast.MatchAs(name=name) | ast.MatchStar(name=name):
            if name:
                expressions.bind(frame, pattern, name, value)
            return matches(frame, inner, value) if (inner := getattr(pattern, "pattern", None)) else True
        case ast.MatchSequence(patterns):
            if not isinstance(value, list | tuple | range):
                return False
            found = list(iteration.listed(value))
            for at in [
                at
                for at, x in enumerate(patterns)
                if isinstance(x, ast.MatchStar) and len(found) >= len(patterns) - 1
            ]:
                rest_of = slice(at, len(found) - (len(patterns) - at - 1))
                found[rest_of] = [session.made(found[rest_of])]
            return len(found) == len(patterns) and each(patterns, found.__getitem__)
        case ast.MatchMapping(keys, patterns, others_name):
            names = [expressions.evaluate(frame, key) for key in keys]
            fits = isinstance(value, dict) and all(operators.contains(value, name) for name in names)
            if fits and others_name:
                left = {key: item for key, item in members.pairs(value) if key not in names}
                expressions.bind(frame, pattern, others_name, session.made(left))
            return fits and each(patterns, lambda at: items.get(value, names[at]))
        case ast.MatchClass(node, patterns, named, others):
            kind = expressions.evaluate(frame, node)
            if not session.call(isinstance, (value, kind), {}):
                return False
            if kind in _OWN_MATCH:
                return each(patterns, lambda _: value)
            fields = [*getattr(kind, "__match_args__", ())[: len(patterns)], *named]
            fits = all(session.call(hasattr, (value, field), {}) for field in fields)
            return fits and each([*patterns, *others], lambda at: attributes.get(value, fields[at]))
    return expressions.unsupported(frame, pattern)
