"""The warm path: a call like the last one goes straight to its plan, and C checks the arrays."""

from collections.abc import Container, Hashable, Sequence
from typing import Any

import numpy as np

from lazytensor import tree
from lazytensor.backends import Executable
from lazytensor.capture import copied
from lazytensor.capture.guards import State
from lazytensor.graph.dtypes import Array
from lazytensor.programs import turns
from lazytensor.programs.calls import CallArguments
from lazytensor.programs.captured import Captured
from lazytensor.programs.computation import Computation, RunFailed, Shortcut
from lazytensor.programs.turns import at_state, other_threads
from lazytensor.programs.write_back import may_meet, safety_check
from lazytensor.statics import Static, static_key, static_parts
from lazytensor.tensor.streams import RandomSource, must_record

_LARGEST_SINGLE = 3.4e38


def no_shortcut(*args: Any) -> None:
    return None


def shortcut(
    computation: Computation,
    executable: Executable,
    args: tuple[Any, ...],
    arrays: Sequence[Array],
    static: Sequence[int],
    by_reference: Sequence[int] = (),
) -> Shortcut:
    """The shortcut for calls like the one that has just run `executable` on `arrays`.

    `static` has the positions of the static leaves of `args`. Each wrapper is added only if it is needed.
    """
    captured, given = computation.captured, tuple(as_leaves(args, by_reference))
    leaves, structure = tree.flatten(given)
    guarded = executable.guarded(*arrays)
    if guarded is None or len(leaves) + captured.inputs != len(computation.arguments) + len(static):
        return no_shortcut
    attempt: Shortcut = guarded
    if computation.written:
        attempt = _if_safe(attempt, computation, arrays)
    if computation.held:
        attempt = _with_held(attempt, computation.held)
    if computation.draws:
        attempt = _with_keys(attempt, computation)
    if static or any(type(leaf) is not np.ndarray for leaf in leaves):
        attempt = _with_scalars(attempt, leaves, static, arrays, captured)
    if captured.check or captured.epilogue or captured.changed:
        attempt = _with_state(attempt, computation, leaves, static)
    if captured.changed:
        attempt = _with_containers(attempt, structure._layout)
    elif len(leaves) != len(given) or any(leaf is not arg for leaf, arg in zip(leaves, given, strict=True)):
        attempt = _with_nesting(attempt, structure._layout)
    return (lambda *args: attempt(*as_leaves(args, by_reference))) if by_reference else attempt


def as_leaves(args: Sequence[Any], by_reference: Sequence[int]) -> list[Any]:
    return [Static(x, CallArguments.BY_REFERENCE) if at in by_reference else x for at, x in enumerate(args)]


def _with_state(
    attempt: Shortcut, computation: Computation, leaves: list[Any], static: Sequence[int]
) -> Shortcut:
    """With an epilogue, this gives the call's result as the only item."""
    captured, count, written = computation.captured, len(leaves), tuple(computation.written)
    epilogue, others, dynamic = (
        captured.epilogue,
        captured.arrays,
        [at for at in range(count) if at not in static],
    )
    check: Any = captured.check
    if check is None or Static in map(type, leaves):
        check = lambda *given: captured.state(given)  # noqa: E731

    def checked(*given: Any) -> Any:
        if len(given) != count or (state := check(*given)) is None:
            return None
        return attempt(*given, *state[0]) if state[0] else attempt(*given)

    takes_turns = bool(epilogue and epilogue.renewed) and not captured.may_wait

    def in_turn(given: Sequence[Any], containers: Container[int]) -> Any:
        ended = at_state.ended
        if (state := check(*given)) is None:
            return None
        with at_state.taken(captured.renewed(state[1]), ended) as is_stale:
            state = check(*given) if is_stale else state
            return state and finished(*given, containers=containers, state=state)

    def finished(*given: Any, containers: Container[int] = (), state: State | None = None) -> Any:
        if len(given) != count:
            return None
        if state is None:
            if takes_turns and other_threads():
                return in_turn(given, containers)
            if (state := check(*given)) is None:
                return None
        inputs, references = state
        if containers and captured.changes_any(containers, references):
            return None
        values = [*[given[at] for at in dynamic], *inputs]
        if others and any(may_meet(values[at], references[other]) for at in written for other in others):
            return None
        try:
            results = attempt(*given, *inputs)
        except RunFailed:
            raise
        except Exception as error:
            raise RunFailed(error, computation) from None
        return results if results is None or epilogue is None else (epilogue(results, references, values),)

    return finished if epilogue or others or captured.effect or captured.changed else checked


def _if_safe(attempt: Shortcut, computation: Computation, examples: Sequence[Array]) -> Shortcut:
    written, captured = tuple(computation.written), computation.captured
    is_safe, saves = safety_check(written, len(examples)), bool(captured.saved)
    pairs = zip(written, computation.recorded.outputs[-len(written) :], strict=True)
    whole = [at for at, last in pairs if not turns.is_in_place(last, examples[at].flags.c_contiguous)]
    takes_turns = bool(whole) and not captured.may_wait

    def writing(*arrays: Any) -> Any:
        if not is_safe(*arrays):
            return None
        if takes_turns and other_threads():
            with turns.at_arrays([arrays[at] for at in whole]):
                return computation.run(attempt, arrays)
        if saves:
            return computation.run(attempt, arrays)
        try:
            return attempt(*arrays)
        except Exception as error:
            raise RunFailed(error, computation) from None

    return writing


def _with_held(attempt: Shortcut, held: Sequence[Array]) -> Shortcut:
    return lambda *arrays: attempt(*arrays, *held)


def _with_keys(attempt: Shortcut, computation: Computation) -> Shortcut:
    count, passed = len(computation.arguments), tuple(computation.generators)

    def drawing(*given: Any) -> Sequence[Array] | None:
        if len(given) != count or not all(isinstance(given[at], RandomSource) for at in passed):
            return None
        shares = computation.shares(given)
        if must_record([share.stream for share in shares.values()]):
            return None
        operands: list[Any] = [*given, *computation.renewed]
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
    attempt: Shortcut, leaves: list[Any], static: Sequence[int], arrays: Sequence[Array], captured: Captured
) -> Shortcut:
    count = len(leaves) + captured.inputs
    keys = [(at, None if at in captured.objects else _key(leaves[at])) for at in reversed(static)]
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
            if key is not None and _key(operands[position]) != key:
                return None
            del operands[position]
        for position, kind, dtype, narrows in scalars:
            if type(value := operands[position]) is not kind:
                return None
            if narrows and abs(value.real) + abs(value.imag) > _LARGEST_SINGLE:
                return None  # NumPy would warn of the overflow, and silencing it takes too long for this path
            operands[position] = np.array(value, dtype)
        return attempt(*operands)

    return converted


def _with_nesting(attempt: Shortcut, layout: tree.Layout) -> Shortcut:
    parts = static_parts(layout)

    def flattened(*args: Any) -> Sequence[Array] | None:
        leaves, structure = tree.flatten(args)
        if parts and static_parts(structure._layout) != parts:
            return None
        return attempt(*leaves) if structure._layout == layout else None

    return flattened


def _with_containers(attempt: Shortcut, layout: tree.Layout) -> Shortcut:
    """As `_with_nesting`, for a function that writes to objects, which might be among the containers."""
    parts = static_parts(layout)

    def flattened(*args: Any) -> Sequence[Array] | None:
        leaves, structure, containers = copied.flatten(args)
        if parts and static_parts(structure._layout) != parts:
            return None
        return attempt(*leaves, containers=containers) if structure._layout == layout else None

    return flattened
