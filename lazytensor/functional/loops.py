"""Loops and branches that are traced once, and run in compiled code."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from lazytensor import tree
from lazytensor.errors import LazyTensorError, UnsupportedError, user_line
from lazytensor.functional.carries import Values, as_leaf, settled
from lazytensor.graph import build, ranges
from lazytensor.graph.dtypes import BOOL, INT64, Array
from lazytensor.graph.graph import Graph
from lazytensor.graph.named_sizes import spliced
from lazytensor.graph.nodes import Input, Node
from lazytensor.graph.shapes import Size, SymbolicSize
from lazytensor.programs.jit import name_of
from lazytensor.tensor import handlers, scopes, unknown
from lazytensor.tensor.arrays import as_result, fresh, is_array_like, to_array
from lazytensor.tensor.captures import outer_arrays_kept
from lazytensor.tensor.escapes import captured_by, note_results
from lazytensor.tensor.history import next_serial
from lazytensor.tensor.lazy import compute_compiled
from lazytensor.tensor.scopes import current
from lazytensor.tensor.subtrace import body_parameter, enclosed
from lazytensor.tensor.tensor import Tensor, is_known, is_weak, node_of, tensor_like
from lazytensor.transforms.loop_forms import results_of

_ENDLESS = int(np.iinfo(INT64).max)


class _LoopCall:
    """One call of a loop. It runs at once if it is given no Tensor, and nothing is being traced."""

    def __init__(self, functions: Sequence[Callable[..., Any]], *arguments: Any) -> None:
        self._functions = functions
        for function in functions:
            name_of(function)
        scopes.watch(*functions)
        tensors = [leaf for leaf in tree.leaves(arguments) if isinstance(leaf, Tensor)]
        outermost = not current.scope.is_traced
        self.at_once = outermost and not tensors
        self._lazy = all(is_known(x) for x in tensors) if outermost else current.scope.floats_are_data
        self._borrowed: dict[Node, Array] = {}
        self._start = next_serial()

    def argument(self, value: Any) -> Any:
        """`value`, with the arrays of a call that runs at once read in place."""
        return tree.map(self._borrow, value) if self.at_once else value

    def _borrow(self, leaf: Any) -> Any:
        if not is_array_like(leaf):
            return leaf
        array = to_array(leaf)
        node = build.data(array)
        self._borrowed[node] = array
        return Tensor(node, scalar=isinstance(leaf, np.generic))

    @contextmanager
    def recording(self) -> Iterator[None]:
        scope = scopes.child("loop", floats_are_data=self._lazy, pinned=True)
        with handlers.watched(scope), outer_arrays_kept(*self._functions):
            yield

    def result(self, value: Any) -> Any:
        leaves, structure = tree.flatten(value)
        tensors = [leaf for leaf in leaves if isinstance(leaf, Tensor)]
        if not self.at_once or not tensors:
            return value
        graph = Graph([node_of(x) for x in tensors])
        if all(is_known(x) for x in tensors):
            values, borrowed = list(map(as_result, compute_compiled(graph))), list(self._borrowed)
            if captured := captured_by(graph, self._start):
                note_results(
                    captured,
                    values,
                    list(self._borrowed.values()),
                    lambda given: spliced(graph, dict(zip(borrowed, given, strict=True))),
                )
            found = iter(values)
        else:  # the body uses a placeholder, so the arrays will be read later
            unknown.refuse_leaks(graph.inputs)
            copies = {node: build.data(fresh(array)) for node, array in self._borrowed.items()}
            found = map(Tensor, spliced(graph, copies), [is_weak(x) for x in tensors])
        return structure.unflatten(next(found) if isinstance(leaf, Tensor) else leaf for leaf in leaves)


class _TracedBody(NamedTuple):
    """A body traced on parameters, whose carries keep their types."""

    start: list[Tensor]
    step: Input
    parameters: list[Input]  # the carries, and then a row of each sequence
    carries: list[Tensor]
    stacked: Values


def _trace(
    kind: str, body: Callable[[Node, Any, Any], tuple[Any, Any]], init: Values, xs: Values | None = None
) -> _TracedBody:
    """Trace `body(step, carry, row)`, and again each time that a Python number in the carry gets a dtype."""
    xs = xs or Values(None, "x")
    start = init.tensors
    while True:
        step = body_parameter((), INT64, "step")
        carries = [body_parameter(x.shape, x.dtype, name) for x, name in zip(start, init.names, strict=True)]
        rows = [
            body_parameter(x.shape[1:], x.dtype, name) for x, name in zip(xs.tensors, xs.names, strict=True)
        ]
        # Made outside the body, which must not write to them.
        row = [Tensor(node, scalar=not node.shape) for node in rows]
        with handlers.watched(scopes.body("body", step)):
            carry, y = handlers.checked(body(step, init.nest(_like(carries, start)), xs.nest(row)))
            after, stacked = Values(carry, init.name), Values(y, "y")
            Values(init.nest(start), init.name).check_like(
                after, f"the body of {kind} must keep its carry's type", ("before a step", "after it")
            )
            ends = list(map(settled, after.tensors, start))
        previous, start = start, list(map(settled, start, ends))
        if all(map(operator.is_, previous, start)):
            return _TracedBody(start, step, [*carries, *rows], ends, stacked)


def _like(nodes: Sequence[Node], models: Sequence[Tensor]) -> list[Tensor]:
    return [tensor_like(model, node) for node, model in zip(nodes, models, strict=True)]


def _nodes(tensors: Sequence[Tensor]) -> list[Node]:
    return [node_of(x) for x in tensors]


def scan(
    body: Callable[[Any, Any], tuple[Any, Any]],
    init: Any,
    xs: Any = None,
    length: int | SymbolicSize | None = None,
    reverse: bool = False,
    checkpoint: bool = False,
) -> tuple[Any, Any]:
    """Run `carry, y = body(carry, x)` for each row `x` of `xs`, and give the last carry and the `y` stacked.

    `init`, `xs` and `y` may be nested. Without `xs`, the body gets None, `length` times. With `reverse` the
    last row comes first, and each `y` still goes to the row of its `x`. With `checkpoint`, a gradient keeps
    about the square root of the number of carries, and computes the rest again.
    """

    def step(_: Node, carry: Any, x: Any) -> tuple[Any, Any]:
        pair = body(carry, x)
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise UnsupportedError(
                f"{user_line()}: the body of scan must return a pair (carry, y), but its result is nested as "
                f"{tree.structure(pair)}. With nothing to stack, return (carry, None)"
            )
        return pair[0], pair[1]

    call = _LoopCall([body], init, xs)
    with call.recording():
        first, sequences = Values(call.argument(init), "carry"), Values(call.argument(xs), "xs")
        sequences.refuse_static()
        rows = _length(sequences, length)
        traced = _trace("scan", step, first, sequences)
        traced.stacked.refuse_static()
        outputs = [*_nodes(traced.carries), *traced.stacked.nodes]
        graph, outer = enclosed(outputs, [traced.step, *traced.parameters])
        operands = (build.size_of(rows), _nodes(traced.start), sequences.nodes, outer)
        loop = build.loop(
            "scan", graph, *operands, length=rows, reverse=bool(reverse), checkpoint=bool(checkpoint)
        )
        results = results_of(loop)
        carry = first.nest(_like(results[: loop.carries], traced.start))
        ys = traced.stacked.nest([Tensor(node) for node in results[loop.carries :]])
    carry, ys = call.result((carry, ys))
    return carry, ys


def _length(xs: Values, length: Any) -> Size:
    sizes: dict[str, Size] = {}
    if length is not None:
        sizes["length"] = length if isinstance(length, SymbolicSize) else _static_count(length, "length")
    for name, x in zip(xs.names, xs.tensors, strict=True):
        if not x.shape:
            raise ValueError(
                f"{user_line()}: scan runs along the first axis, but {name} is a scalar. A list is a nesting "
                "of separate sequences: to scan along one, make it an array"
            )
        sizes[name] = x.shape[0]
    if not sizes:
        raise ValueError(f"{user_line()}: scan needs xs or length, to know how many steps to take")
    if len(set(sizes.values())) > 1:
        listed = ", ".join(f"{size} for {name}" for name, size in sizes.items())
        raise ValueError(f"{user_line()}: scan needs one length, but got {listed}")
    return next(iter(sizes.values()))


def _static_count(value: Any, name: str) -> int:
    if not hasattr(value, "__index__"):
        raise TypeError(f"{user_line()}: {name} must be an integer, not a {type(value).__name__}")
    count = operator.index(value)
    if not 0 <= count <= _ENDLESS:
        raise ValueError(f"{user_line()}: {name} must be from 0 to 2**63 - 1, but is {count}")
    return count


def fori_loop(lo: Any, hi: Any, body: Callable[[Any, Any], Any], init: Any) -> Any:
    """Run `carry = body(i, carry)` for each `i` in `range(lo, hi)`, and give the last carry.

    `i` promotes as a Python int does. The bounds may be traced integers.
    """
    call = _LoopCall([body], lo, hi, init)
    with call.recording():
        low, high = _bound(lo, "lo"), _bound(hi, "hi")
        length: Size | None = None
        if isinstance(low, int) and isinstance(high, int):
            length = _static_count(max(high - low, 0), "hi - lo")
        elif isinstance(low, int) and low == 0 and isinstance(high, SymbolicSize):
            length = high
        offset, end = [node_of(x) if isinstance(x, Tensor) else build.size_of(x) for x in (low, high)]
        if length is None:
            count = build.apply("subtract", build.apply("maximum", end, offset), offset)
        else:
            count = build.size_of(length)

        def step(position: Node, carry: Any, _: None) -> tuple[Any, None]:
            ranges.note_step(position, count)
            i = position if isinstance(low, int) and not low else build.apply("add", position, offset)
            return body(Tensor(i, weak=True), carry), None

        first = Values(call.argument(init), "carry")
        traced = _trace("fori_loop", step, first)
        graph, outer = enclosed(_nodes(traced.carries), [traced.step, *traced.parameters])
        loop = build.loop("fori_loop", graph, count, _nodes(traced.start), (), outer, length=length)
        carry = first.nest(_like(results_of(loop), traced.start))
    return call.result(carry)


def _bound(value: Any, name: str) -> Size | Tensor:
    """A bound of `fori_loop`: static, or else an int64 Tensor."""
    if isinstance(value, SymbolicSize):
        return value
    if isinstance(value, int | np.integer):
        return int(value)
    x = _scalar(value, "iu", f"{name} must be an integer")
    return Tensor(build.cast(node_of(x), INT64))


def _scalar(value: Any, kinds: str, rule: str) -> Tensor:
    x = as_leaf(value)
    if not isinstance(x, Tensor):
        raise UnsupportedError(f"{user_line()}: {rule}, but it is a {type(value).__name__}")
    if x.shape or x.dtype.kind not in kinds:
        fix = ". Reduce it, as with .any() or .all()" if x.shape and x.dtype == BOOL else ""
        raise UnsupportedError(f"{user_line()}: {rule}, but it is {x.dtype}{list(x.shape)}{fix}")
    return x


def while_loop(
    cond: Callable[[Any], Any], body: Callable[[Any], Any], init: Any, max_steps: int | None = None
) -> Any:
    """Run `carry = body(carry)` while `cond(carry)` is true, and give the last carry.

    A loop that needs more than `max_steps` steps raises.
    """

    def goes_on(carries: Sequence[Tensor]) -> Node:
        with handlers.watched(scopes.private()):
            answer = handlers.checked(cond(first.nest(carries)))
        return node_of(_scalar(answer, "b", "the condition of while_loop must be one bool"))

    call = _LoopCall([cond, body], init)
    length = None if max_steps is None else _static_count(max_steps, "max_steps")
    with call.recording():
        first = Values(call.argument(init), "carry")
        traced = _trace("while_loop", lambda _, carry, __: (body(carry), None), first)
        with handlers.watched(scopes.body("body", traced.step)):
            outputs = [goes_on(traced.carries), *_nodes(traced.carries)]
        graph, outer = enclosed(
            outputs, [traced.step, body_parameter((), BOOL, "goes on"), *traced.parameters]
        )
        carries = [goes_on(traced.start), *_nodes(traced.start)]
        count = build.size_of(_ENDLESS if length is None else length)
        loop = build.loop("while_loop", graph, count, carries, (), outer, length=length, stops=True)
        unfinished, *results = results_of(loop)
        if length is not None:
            finished = build.apply("logical_not", unfinished)
            message = f"while_loop needs more than max_steps={length} steps: raise max_steps"
            results = [build.require(node, finished, LazyTensorError, message) for node in results]
        carry = first.nest(_like(results, traced.start))
    return call.result(carry)


def cond(pred: Any, yes: Callable[..., Any], no: Callable[..., Any], *args: Any) -> Any:
    """`yes(*args)` if the scalar `pred` is true, and otherwise `no(*args)`. Only that branch runs.

    Both are traced, and their results must agree in nesting, shapes and dtypes. A Python bool as `pred`
    just calls its branch.
    """
    call = _LoopCall([yes, no], pred, args)
    if isinstance(pred, int):
        with call.recording():
            given = call.argument(args)
            with scopes.private():
                result = handlers.checked((yes if pred else no)(*given))
            result = tree.map(as_leaf, result) if call.at_once else result  # which makes its arrays new ones
        return call.result(result)
    with call.recording():
        taken = build.cast(node_of(_scalar(pred, "biuf", "the predicate of cond must be a scalar")), BOOL)
        # As under jit, a Python int is static.
        given = tree.map(lambda x: x if isinstance(x, int) else as_leaf(x), call.argument(args))
        (yes_step, first), (no_step, second) = _branch(yes, given), _branch(no, given)
        first.check_like(second, "the branches of cond must agree", ("from the first", "from the second"))
        # Each branch is a loop of one step or none, which overwrites the result so far.
        models = list(map(settled, first.tensors, second.tensors))
        results = [build.full(x.shape, 0, x.dtype) for x in models]
        for runs, step, branch in (
            (taken, yes_step, first),
            (build.apply("logical_not", taken), no_step, second),
        ):
            parameters = [
                body_parameter(x.shape, x.dtype, name) for x, name in zip(models, first.names, strict=True)
            ]
            graph, outer = enclosed(_nodes(list(map(settled, branch.tensors, models))), [step, *parameters])
            loop = build.loop("cond", graph, build.cast(runs, INT64), results, (), outer, length=1)
            results = results_of(loop)
        result = first.nest(_like(results, models))
    return call.result(result)


def _branch(function: Callable[..., Any], args: Sequence[Any]) -> tuple[Input, Values]:
    step = body_parameter((), INT64, "step")
    with handlers.watched(scopes.body("branch")):
        # New containers, so that what one branch does to them does not reach the other.
        return step, Values(handlers.checked(function(*tree.map(lambda leaf: leaf, args))), "result")
