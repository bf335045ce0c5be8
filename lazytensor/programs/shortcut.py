"""The warm path: a call like the last one goes straight to its plan, and C checks the arrays."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from lazytensor import tree
from lazytensor.backends import Executable
from lazytensor.graph.dtypes import Array
from lazytensor.programs.routine import Routine
from lazytensor.programs.write_back import safety_check
from lazytensor.statics import Static, static_key, static_parts
from lazytensor.tensor.captures import Captures
from lazytensor.tensor.streams import RandomSource, must_record

Attempt = Callable[..., Sequence[Array] | None]

_LARGEST_SINGLE = 3.4e38


class Shortcut(NamedTuple):
    """`attempt(*args)` runs the plan, or gives None for a call that is not like the one it was made for."""

    attempt: Attempt
    pack: Callable[[Sequence[Array]], Any]


NO_SHORTCUT = Shortcut(lambda *args: None, tuple)


def shortcut(
    routine: Routine,
    executable: Executable,
    args: tuple[Any, ...],
    arrays: Sequence[Array],
    static: Sequence[int] = (),
    captures: Captures | None = None,
) -> Shortcut:
    """The shortcut for calls like the one that has just run `executable` on `arrays`.

    `static` has the positions of the static leaves of `args`. Each wrapper is added only if it is needed.
    """
    leaves, structure = tree.flatten(args)
    if executable.loaded is None or len(leaves) != len(routine.arguments) + len(static):
        return NO_SHORTCUT
    attempt: Attempt = executable.loaded.guarded(*arrays)
    if routine.written:
        captured = captures.arrays if captures else ()
        attempt = _if_safe(attempt, safety_check(tuple(routine.written), len(arrays), captured))
    if routine.held:
        attempt = _with_held(attempt, routine.held)
    if routine.draws:
        attempt = _with_keys(attempt, routine)
    if static or any(type(leaf) is not np.ndarray for leaf in leaves):
        attempt = _with_scalars(attempt, leaves, static, arrays)
    if len(leaves) != len(args) or any(leaf is not arg for leaf, arg in zip(leaves, args, strict=True)):
        attempt = _with_nesting(attempt, structure._layout)
    if captures:
        attempt = _while_unchanged(attempt, captures.change if captures.has_arrays else captures.rebinding)
    if captures is not None and routine.readings:
        attempt = _while_unchanged(attempt, routine.is_stale)
    return Shortcut(attempt, routine.pack)


def _if_safe(attempt: Attempt, is_safe: Callable[..., bool]) -> Attempt:
    return lambda *arrays: attempt(*arrays) if is_safe(*arrays) else None


def _with_held(attempt: Attempt, held: Sequence[Array]) -> Attempt:
    return lambda *arrays: attempt(*arrays, *held)


def _with_keys(attempt: Attempt, routine: Routine) -> Attempt:
    count, passed = len(routine.arguments), tuple(routine.generators)

    def drawing(*given: Any) -> Sequence[Array] | None:
        if len(given) != count or not all(isinstance(given[at], RandomSource) for at in passed):
            return None
        shares = routine.shares(given)
        if must_record([share.stream for share in shares.values()]):
            return None
        operands: list[Any] = [*given, *routine.renewed]
        for position, (stream, keys) in shares.items():
            operands[position] = stream.take(keys)
        results = attempt(*operands)
        if results is None:  # the numbers must not depend on which path a call took
            for position, (stream, keys) in reversed(shares.items()):
                stream.give_back(operands[position], keys)
        return results

    return drawing


def _key(leaf: Any) -> Hashable:
    return leaf.key if type(leaf) is Static else static_key(leaf)


def _with_scalars(
    attempt: Attempt, leaves: list[Any], static: Sequence[int], arrays: Sequence[Array]
) -> Attempt:
    count = len(leaves)
    keys = [(position, _key(leaves[position])) for position in reversed(static)]
    values = [leaf for position, leaf in enumerate(leaves) if position not in static]
    scalars = [
        (position, type(value), array.dtype, array.dtype.char in "fF" and not isinstance(value, np.generic))
        for position, (value, array) in enumerate(zip(values, arrays, strict=False))
        if type(value) in (float, complex, int, bool, array.dtype.type)
    ]

    def converted(*given: Any) -> Sequence[Array] | None:
        if len(given) != count:
            return None
        operands = list(given)
        for position, key in keys:
            if _key(operands.pop(position)) != key:
                return None
        for position, kind, dtype, narrows in scalars:
            if type(value := operands[position]) is not kind:
                return None
            if narrows and abs(value.real) + abs(value.imag) > _LARGEST_SINGLE:
                return None  # NumPy would warn of the overflow, and silencing it takes too long for this path
            operands[position] = np.array(value, dtype)
        return attempt(*operands)

    return converted


def _with_nesting(attempt: Attempt, layout: tree.Layout) -> Attempt:
    parts = static_parts(layout)

    def flattened(*args: Any) -> Sequence[Array] | None:
        leaves, structure = tree.flatten(args)
        if parts and static_parts(structure._layout) != parts:
            return None
        return attempt(*leaves) if structure._layout == layout else None

    return flattened


def _while_unchanged(attempt: Attempt, change: Callable[[], object]) -> Attempt:
    return lambda *args: None if change() else attempt(*args)
