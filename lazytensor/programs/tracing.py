"""Running a function on a call's arguments as Tensors: in a trace of its own, or within another.

`private` says that the function's writes to its arguments stay its own, as under every transform but `jit`.
"""

import contextlib
import dataclasses
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from lazytensor import tree
from lazytensor.capture import copied, entry, lost_writes, results
from lazytensor.capture import private as copies
from lazytensor.capture.arrays import base_of
from lazytensor.capture.branches import Undecided
from lazytensor.capture.callables import is_users
from lazytensor.capture.epilogue import Epilogue
from lazytensor.capture.guards import State
from lazytensor.capture.journal import own_attribute, store_attribute
from lazytensor.capture.plain import Plain, is_users_dataclass
from lazytensor.capture.session import Session
from lazytensor.capture.values import CONSTANTS, Substitute, is_frozen
from lazytensor.graph import build
from lazytensor.graph.nodes import Constant, Input
from lazytensor.graph.shapes import is_static, known
from lazytensor.programs import write_back
from lazytensor.programs.calls import WEAK_DTYPES, CallArguments
from lazytensor.programs.captured import Captured
from lazytensor.programs.computation import Computation, is_result_leaf
from lazytensor.statics import Static
from lazytensor.tensor import handlers, ordering, scopes, unknown, versions
from lazytensor.tensor.aliasing import alias_of, read_only
from lazytensor.tensor.history import history_of
from lazytensor.tensor.scopes import Trace, current
from lazytensor.tensor.streams import RandomSource, Stream, stand_in
from lazytensor.tensor.tensor import Tensor, as_tensor, held_node, memory_of, node_of, tensor_like

_MAX_SAVED = 1 << 14  # bytes: copying more before each run, in case it fails, would show in its time


def traced(
    function: Callable[..., Any],
    name: str,
    call: CallArguments,
    private: bool,
    fresh: bool,
    attempt: entry.Attempt,
) -> tuple[Computation, State]:
    """Run `function` on placeholders for the call's run-time values. This gives the call's state too."""
    trace = Trace(name)
    try:
        with (
            handlers.watched(scope := scopes.tracing(trace)),
            attempt.session(trace.start, len(call.leaves)) as session,
        ):
            inputs, values = _arguments(session, call, private)
            args, kwargs = _nested(session, call, values, private)
            callee = session.outer.rooted(function, name)
            result = entry.run(session, lambda: session.call(callee, args, kwargs))
            shared = [] if call.has_tensors else results.shared_parts(session, result)
            results.take_by_reference(session, [] if fresh else shared)
            entry.settle(session, result if not fresh and (shared or session.has_effects()) else None)

            state = session.outer.inputs
            arrays = {session.positions[key]: x for key, x in session.arguments.items()}
            arrays |= {at: x.tensor for at, x in enumerate(state, len(inputs))}
            written = {at: node_of(x) for at, x in arrays.items() if versions.stamp(x)}
            outputs, captured = _outputs(session, result, bool(shared) and not fresh)
            captured.is_fresh = fresh if shared else None
            for at in [at for at in written if at >= len(inputs)]:
                captured.effect = captured.effect or (
                    state[at - len(inputs)].source.label,
                    written[at].origin,
                )
            keys = {at: x._stream.used for at, x in enumerate(values) if isinstance(x, RandomSource)}
            inputs += [x.node for x in state]
            computation = Computation(inputs, outputs, trace, keys, written, effects=ordering.of(scope))
            statics = [(at, leaf) for at, leaf in enumerate(call.leaves) if isinstance(leaf, Static)]
            captured.objects = frozenset(
                [at for at, x in statics if x.key in (type(x.value), call.BY_REFERENCE)]
            )
            captured.first_write, captured.failure = session.first_write, session.failure
            captured.replay, captured.may_wait = session.replay, session.may_wait
            size = sum(_bytes(inputs[at]) for at in written)
            captured.is_repeatable = session.is_repeatable and not computation.draws and size <= _MAX_SAVED
            if written and captured.is_repeatable and lost_writes.may_fail(computation.recorded.nodes):
                captured.saved = tuple(written)
            _add_check(session, trace, captured, bool(written))
    finally:
        trace.finish()
    computation.captured = captured
    for unbound in computation.unbound:
        if history_of(unbound).trace is not None and current.scope.trace is None:
            unknown.refuse_foreign(unbound)
    return computation, session.outer.guards.state


def _bytes(node: Input) -> float:
    return math.prod(known(node.shape)) * node.dtype.itemsize if is_static(node.shape) else math.inf


def _arguments(session: Session, call: CallArguments, private: bool) -> tuple[list[Input], list[Any]]:
    rows = zip(call.leaves, call.kinds, call.leaf_names(), strict=True)
    types: list[Any] = [(*kind, label) for leaf, kind, label in rows if not isinstance(leaf, Static)]
    inputs = [build.placeholder(shape, dtype, label) for shape, dtype, _, label in types]
    scalars, leaves = call.scalars(), [at for at, x in enumerate(call.leaves) if not isinstance(x, Static)]
    values = [_argument(node, types[at][2], at in scalars) for at, node in enumerate(inputs)]
    for at, (value, given) in enumerate(zip(values, call.run_time_values(), strict=True)):
        if isinstance(value, Tensor):
            memory_of(value).in_c_order = False  # one trace serves every layout
            if session.lessons.needs_layout and type(given) is np.ndarray and given.flags.c_contiguous:
                name = session.outer.guards.argument(leaves[at], "", False).name
                session.outer.guards.require(f"{name}.flags.c_contiguous")
                memory_of(value).in_c_order = True
            is_lazy = isinstance(given, Tensor)
            session.examples[inputs[at]] = held_node(given) if is_lazy else given
            if at in scalars and not private:
                read_only(value, "it is a NumPy scalar. Pass a 0-d array")
            elif at not in scalars:
                session.positions[id(value)] = at
                session.given[id(value)] = held_node(value), session.examples[inputs[at]]
                session.arguments.update({} if private else {id(value): value})
    converted = call.converted()
    for node, value, real in zip(inputs, values, call.as_given(), strict=True):
        if id(real) in converted:
            if not private and is_users(type(real)) and hasattr(real, "__array__"):
                session.lessons.try_object(converted[id(real)])
            session.converted[id(value)] = value, converted[id(real)], real
        if np.ndarray in type(real).__mro__[1:]:
            session.subclassed[id(value)] = value, f"the argument {node.name!r}", real
    return inputs, values


def _argument(
    node: Input, kind: bool | Callable[[Stream], RandomSource], scalar: bool
) -> Tensor | RandomSource:
    return Tensor(node, kind, scalar) if isinstance(kind, bool) else kind(stand_in(node))


def _nested(session: Session, call: CallArguments, values: list[Any], private: bool) -> tuple[Any, Any]:
    """The arguments as the function gets them. Objects are outer state, and containers are copies."""
    supply, outer = iter(values), session.outer
    session.copied = call.containers()
    session.frozen = session.copied if private else {}

    def seen(position: int, leaf: Any, label: str) -> Any:
        if not isinstance(leaf, Static):
            return next(supply)
        source = outer.guards.argument(position, label, varies=leaf.key is call.BY_REFERENCE)
        return (
            leaf.value
            if is_frozen(leaf.value) and type(leaf.key) is tuple
            else outer.adopt(leaf.value, source)
        )

    given = call.structure.unflatten(map(seen, range(len(call.leaves)), call.leaves, call.leaf_names()))
    for name, value, real in zip(call.parameter_names(), given, call.values, strict=True):
        if not isinstance(real, Static):

            def note(part: Any, name: str = name) -> bool:
                is_copy = not session.is_outer(part) and id(part) not in outer.copies
                is_copy &= id(part) not in outer.tuples
                if is_copy and not isinstance(part, (Tensor, *CONSTANTS)) and copied.can_change(part):
                    session.journal.note_birth(part)
                    session.rebuilt.update({} if private else {id(part): name})
                for field in dataclasses.fields(part) if is_copy and is_users_dataclass(part) else ():
                    if field.metadata.get("static") and hasattr(part, field.name):  # the key tells which
                        found = outer.rooted(own_attribute(part, field.name), f"{name}.{field.name}")
                        store_attribute(part, field.name, found)
                if is_copy and isinstance(part, dict) and outer.listings.members(part, name):
                    session.take_by_reference(part)  # so that the check tells which objects they are
                if isinstance(part, tuple) and part and id(part) not in outer.tuples:
                    session.tuples[id(part)] = part, None if private else name
                return not is_copy

            tree.flatten(value, note)
            if private:
                known = len(session.private)
                copies.note(session, value, real)
                session.unseen |= dict.fromkeys(list(session.private)[known:], name)
    count = len(given) - len(call.keywords)
    return given[:count], dict(zip(call.keywords, given[count:], strict=True))


def _outputs(session: Session, result: Any, is_shared: bool) -> tuple[Any, Captured]:
    """The graph's results. Where they are not the function's own, an epilogue makes that of them."""
    captured = Captured(inputs=len(session.outer.inputs), loops=session.loops)
    if not (is_shared or session.has_effects()) and session.failure is None:
        with contextlib.suppress(Undecided):  # a dict has keys only on some paths
            plain = Plain(keeps=True, as_tree=True).of(result)
            leaves = tree.leaves(plain, lambda x: isinstance(x, Substitute))
            is_data = all(is_result_leaf(x) and not is_users(type(x)) for x in leaves)
            if is_data and not results.has_own_keys(session, plain):
                return plain, captured
    epilogue = captured.epilogue = Epilogue(session, result)
    captured.effect = epilogue.effect
    return epilogue.tensors, captured


def _add_check(session: Session, trace: Trace, captured: Captured, writes: bool) -> None:
    """Guard also what our own objects have brought into the trace, which the walker does not see."""
    outer, guards = session.outer, session.outer.guards
    met = [(source, array) for source, array, _ in outer.arrays() if source.name not in outer.input_names()]
    for array, snapshot in trace.arrays():
        if not session.journal.knows(base_of(array)) and id(base_of(array)) not in outer.copies:
            guards.require(f"{guards.constant(snapshot.matches)}({guards.constant(array)})")
            met.append((guards.root(array, "an array"), array))
    for tensor in trace.tensors.values():
        guards.require(f"{guards.constant(versions.unwritten_check(tensor))}()")
        root = alias_of(tensor).root
        if not (isinstance(held_node(root), Constant) and memory_of(root).read_only):  # which no write meets
            met.append((guards.root(tensor, "a Tensor"), tensor))
    captured.arrays = tuple([guards.reference(*pair) for pair in met]) if writes else ()
    if session.copied:
        captured.changed = {
            guards.reference(x.source, x.owner): (x.label, x.line) for x in outer.changes.values()
        }
    kinds = set(map(type, copies.check_writes(session)))
    for value, source, _ in outer.objects.values() if kinds else ():  # which a later call may pass
        if type(value) in kinds and copied.identity(value) not in session.copied:
            captured.changed.setdefault(guards.reference(source, value), (source.label, None))
    if outer.volatile:
        captured.is_volatile = True
        guards.require("False")
        session.lessons.changed.append((None, outer.volatile))
    captured.check = guards.compiled() if guards else None


def inlined(function: Callable[..., Any], call: CallArguments, private: bool) -> Any:
    """Run `function` as a part of the trace, or the loop's body, that calls it."""
    scalars = call.scalars()
    tensors = [_inlined_argument(x, at in scalars, private) for at, x in enumerate(call.run_time_values())]

    def run(*args: Any, **kwargs: Any) -> Any:
        if private and (session := current.scope.session):
            copies.note(
                session, [*args, *kwargs.values()], [x.value if type(x) is Static else x for x in call.values]
            )
        return entry.call(function, *args, **kwargs)

    result = call.apply(run, tensors)
    return tree.map(
        lambda leaf: as_tensor(leaf) if is_result_leaf(leaf) and not isinstance(leaf, str) else leaf, result
    )


def _inlined_argument(value: Any, scalar: bool, private: bool) -> Tensor | RandomSource:
    if isinstance(value, RandomSource):
        return value
    if isinstance(value, Tensor):
        return tensor_like(value, node_of(value)) if private else value
    tensor = Tensor(node_of(value), weak=type(value) in WEAK_DTYPES, scalar=scalar)
    return tensor if private else read_only(tensor, write_back.NOT_TRACED)
