"""Running a function on a call's arguments as Tensors: in a trace of its own, or within another.

`private` says that the function's writes to its arguments stay its own, as under every transform but `jit`.
"""

import contextlib
from collections.abc import Callable
from typing import Any

from lazytensor.graph import build
from lazytensor.graph.nodes import Input
from lazytensor.programs import write_back
from lazytensor.programs.calls import WEAK_DTYPES, CallArguments
from lazytensor.programs.computation import Computation, output_leaves
from lazytensor.statics import Static
from lazytensor.tensor import handlers, ordering, scopes, unknown
from lazytensor.tensor.aliasing import read_only
from lazytensor.tensor.captures import outer_arrays_kept
from lazytensor.tensor.history import history_of
from lazytensor.tensor.scopes import Trace, current
from lazytensor.tensor.streams import RandomSource, Stream, stand_in
from lazytensor.tensor.tensor import Tensor, memory_of, node_of, tensor_like, write_count


def traced(function: Callable[..., Any], name: str, call: CallArguments, private: bool) -> Computation:
    """Run `function` on placeholders for the call's run-time values."""
    trace = Trace(name)
    trace.functions.append(function)
    try:
        with (
            handlers.watched(scopes.tracing(trace)),
            outer_arrays_kept(function),
        ):
            rows = zip(call.leaves, call.kinds, call.leaf_names(), strict=True)
            types: list[Any] = [(*kind, label) for leaf, kind, label in rows if not isinstance(leaf, Static)]
            inputs = [build.placeholder(shape, dtype, label) for shape, dtype, _, label in types]
            scalars = call.scalars()
            values = [_argument(node, types[at][2], at in scalars) for at, node in enumerate(inputs)]
            tensors = {at: v for at, v in enumerate(values) if isinstance(v, Tensor)}
            for at, tensor in tensors.items():
                memory_of(tensor).in_c_order = False  # one trace serves every layout
                if at in scalars and not private:
                    read_only(tensor, "it is a NumPy scalar. Pass a 0-d array")
            outputs = call.apply(function, values)
            ends = {at: v for at, v in tensors.items() if write_count(v) and not private}
            outputs, ends = handlers.checked((outputs, ends))
            written = {at: node_of(v) for at, v in ends.items()}
            keys = {at: v._stream.used for at, v in enumerate(values) if isinstance(v, RandomSource)}
            computation = Computation(
                inputs, outputs, trace, keys, written, effects=ordering.of(current.scope)
            )
    finally:
        captures = trace.finish()
    computation.captures = captures
    for unbound in computation.unbound:
        if history_of(unbound).trace is not None and current.scope.trace is None:
            unknown.refuse_foreign(unbound)
    return computation


def _argument(
    node: Input, kind: bool | Callable[[Stream], RandomSource], scalar: bool
) -> Tensor | RandomSource:
    return Tensor(node, kind, scalar) if isinstance(kind, bool) else kind(stand_in(node))


def inlined(function: Callable[..., Any], call: CallArguments, private: bool) -> Any:
    """Run `function` as a part of the trace, or the loop's body, that calls it."""
    scopes.watch(function)
    scalars = call.scalars()
    with contextlib.ExitStack() as rules:
        if private:
            rules.enter_context(scopes.private())
            rules.enter_context(outer_arrays_kept(function))
        tensors = [
            _inlined_argument(x, at in scalars, private) for at, x in enumerate(call.run_time_values())
        ]
        leaves, structure = output_leaves(call.apply(function, tensors))
    return structure.unflatten(leaves)


def _inlined_argument(value: Any, scalar: bool, private: bool) -> Tensor | RandomSource:
    if isinstance(value, RandomSource):
        return value
    if isinstance(value, Tensor):
        return tensor_like(value, node_of(value)) if private else value
    tensor = Tensor(node_of(value), weak=type(value) in WEAK_DTYPES, scalar=scalar)
    return tensor if private else read_only(tensor, write_back.NOT_TRACED)
