"""Loops and branches that are traced once, and run in compiled code."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from lazytensor import tree
from lazytensor.capture import entry
from lazytensor.capture.branches import branch_by_value
from lazytensor.capture.carries import Carries, Traits
from lazytensor.capture.session import active
from lazytensor.errors import LazyTensorError, UnsupportedError, user_line
from lazytensor.functional.carries import Values, as_leaf, settled
from lazytensor.functional.loop_calls import LoopCall
from lazytensor.graph import build, ranges
from lazytensor.graph.dtypes import BOOL, INT64
from lazytensor.graph.nodes import Input, Node
from lazytensor.graph.shapes import ANY_LENGTH, RunTimeSize, Shape, Size, SymbolicSize, may_agree
from lazytensor.tensor import handlers, scopes
from lazytensor.tensor.aliasing import read_only
from lazytensor.tensor.arguments import distinct, is_traced, new_shape
from lazytensor.tensor.scopes import current
from lazytensor.tensor.subtrace import body_parameter, dated, enclosed, reshaped_result
from lazytensor.tensor.tensor import Tensor, node_of, tensor_like
from lazytensor.transforms.loop_forms import results_of

_ENDLESS = int(np.iinfo(INT64).max)
_IS_A_ROW = "it is a row of xs. Write to a copy, as in x = x.copy()"


class _TracedBody(NamedTuple):
    """A body traced on parameters, whose carries keep their types."""

    start: list[Tensor]
    step: Input
    parameters: list[Input]  # the carries, and then a row of each sequence
    carries: list[Tensor]
    stacked: Values
    state: Carries  # what it writes beside its carry

    def loop(
        self,
        kind: str,
        count: Node,
        sequences: Sequence[Node] = (),
        goes_on: Node | None = None,
        **traits: Any,
    ) -> list[Node]:
        """Its results: the carries, after `goes_on` if there is that, and then the stacks."""
        flag, rows = [body_parameter((), BOOL, "goes on")] if goes_on else [], self.stacked.nodes
        state, own = self.state, len(self.carries)
        outputs = [*rows[: len(flag)], *_nodes(self.carries), *state.ends, *rows[len(flag) :]]
        parameters = [self.step, *flag, *self.parameters[:own], *state.parameters, *self.parameters[own:]]
        graph, outer = enclosed(outputs, parameters)
        starts = [*([goes_on] if goes_on else ()), *_nodes(self.start), *state.starts]
        results = results_of(
            build.loop(kind, graph, count, starts, sequences, outer, stops=bool(flag), **traits)
        )
        state.finish(results[len(flag) + own : len(starts)])
        for at, x in enumerate(self.parameters[:own], len(flag)):
            results[at] = reshaped_result(results[at], x.open_shape)
        return results[: len(flag) + own] + results[len(starts) :]


def _trace(
    kind: str,
    body: Callable[[Node, Any, Any], tuple[Any, Any]],
    init: Values,
    traits: Traits,
    xs: Values | None = None,
    test: Callable[[list[Tensor]], Tensor] | None = None,
) -> _TracedBody:
    """Trace `body(step, carry, row)` until its types settle. A `test` of the next carry joins its rows."""
    xs = xs or Values(None, "x")
    start, state = init.tensors, Carries(active(), traits)
    shapes = [x.shape for x in start]
    while True:
        step = body_parameter((), INT64, "step")
        carries = list(map(body_parameter, shapes, [x.dtype for x in start], init.names))
        rows = [
            body_parameter(x.shape[1:], x.dtype, name) for x, name in zip(xs.tensors, xs.names, strict=True)
        ]
        active().examples.update(zip(carries, _nodes(start), strict=True))
        row = [read_only(Tensor(node, scalar=not node.shape), _IS_A_ROW) for node in rows]
        with state.attempt(step), handlers.watched(scopes.body("body", step)):
            carry, y = body(step, init.nest(_like(carries, start)), xs.nest(row))
            after, stacked = Values(carry, init.name), Values(y, "y")
            Values(init.nest(start), init.name).check_like(
                after, f"the body of {kind} must keep its carry's type", ("before a step", "after it")
            )
            ends = list(map(settled, after.tensors, start))
            stacked = Values((test(ends), y), "y") if test else stacked
            # As they are now, for they may show arrays whose writes are about to be undone.
            ends, stacked = (
                _like(_nodes(ends), ends),
                Values(stacked.nest(_like(stacked.nodes, stacked.tensors)), "y"),
            )
        previous, start = start, list(map(settled, start, ends))
        assumed, shapes = shapes, list(map(_kept_sizes, shapes, ends))
        if state.is_settled and all(map(operator.is_, previous, start)) and shapes == assumed:
            return _TracedBody(start, step, [*carries, *rows], ends, stacked, state)


def _kept_sizes(shape: Shape, after: Tensor) -> Shape:
    """A carry's shape, with any length for each size that a step changes."""
    return tuple([size if size == new else ANY_LENGTH for size, new in zip(shape, after.shape, strict=True)])


def _traits(length: Size | None, is_in_order: bool) -> Traits:
    count = length if isinstance(length, int) else None
    return Traits(count, is_full=is_in_order and count is not None, surely_runs=bool(count))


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
        pair = entry.call_apart(body, carry, x)
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise UnsupportedError(
                f"{user_line()}: the body of scan must return a pair (carry, y), but its result is nested as "
                f"{tree.structure(pair)}. With nothing to stack, return (carry, None)"
            )
        return pair[0], pair[1]

    call = LoopCall([body], init, xs)

    def record() -> Any:
        first, sequences = Values(call.argument(init), "carry"), Values(call.argument(xs), "xs")
        sequences.refuse_static()
        rows = _length(sequences, length)
        given = [dated(build.with_sizes(x, (rows, *x.shape[1:]))) for x in sequences.nodes]
        traced = _trace("scan", step, first, _traits(rows, not reverse), sequences)
        traced.stacked.refuse_static()
        traits: dict[str, Any] = {"reverse": bool(reverse), "checkpoint": bool(checkpoint)}
        traits["length"] = None if isinstance(rows, RunTimeSize) else rows
        results, own = traced.loop("scan", build.size_of(rows), given, **traits), len(traced.start)
        stacks = [Tensor(build.resize(x, (rows, *x.shape[1:]))) for x in results[own:]]
        return first.nest(_like(results[:own], traced.start)), traced.stacked.nest(stacks)

    carry, ys = call.run(record)
    return carry, ys


def _length(xs: Values, length: Any) -> Size:
    sizes: dict[str, Size] = {}
    if length is not None:
        is_open = isinstance(length, SymbolicSize) or is_traced(length)
        sizes["length"] = new_shape(length)[0] if is_open else _static_count(length, "length")
    for name, x in zip(xs.names, xs.tensors, strict=True):
        if not x.shape:
            raise ValueError(
                f"{user_line()}: scan runs along the first axis, but {name} is a scalar. A list is a nesting "
                "of separate sequences: to scan along one, make it an array"
            )
        sizes[name] = x.shape[0]
    if not sizes:
        raise ValueError(f"{user_line()}: scan needs xs or length, to know how many steps to take")
    [common, *_] = sorted(sizes.values(), key=lambda size: isinstance(size, RunTimeSize))
    if not all(may_agree(size, common) for size in sizes.values()):
        listed = ", ".join(f"{size} for {name}" for name, size in sizes.items())
        raise ValueError(f"{user_line()}: scan needs one length, but got {listed}")
    return common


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
    call = LoopCall([body], lo, hi, init)

    def record() -> Any:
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
            return entry.call_apart(body, Tensor(i, weak=True), carry), None

        first = Values(call.argument(init), "carry")
        traced = _trace("fori_loop", step, first, _traits(length, True))
        return first.nest(_like(traced.loop("fori_loop", count, length=length), traced.start))

    return call.run(record)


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
    length = None if max_steps is None else _static_count(max_steps, "max_steps")
    call = LoopCall([cond, body], init)
    return _while(call, cond, lambda carry: (entry.call_apart(body, carry), None), init, length)[0]


def unfold(cond: Callable[[Any], Any], body: Callable[[Any], tuple[Any, Any]], init: Any) -> tuple[Any, Any]:
    """A `while_loop` of our own code, whose body also gives a row for each step taken, as that of `scan`."""
    return _while(LoopCall([cond, body], init), cond, body, init, None)


def _while(
    call: LoopCall, cond: Callable[[Any], Any], body: Callable[[Any], Any], init: Any, length: int | None
) -> tuple[Any, Any]:
    def record() -> Any:
        first = Values(call.argument(init), "carry")

        def goes_on(carries: Sequence[Tensor]) -> Tensor:
            with handlers.watched(scopes.private()):
                answer = entry.call_apart(cond, first.nest(carries))
            return _scalar(answer, "b", "the condition of while_loop must be one bool")

        starts = node_of(goes_on(first.tensors))
        traced = _trace("while_loop", lambda _, carry, __: body(carry), first, Traits(length), test=goes_on)
        count, own = build.size_of(_ENDLESS if length is None else length), len(traced.start)
        unfinished, *results = traced.loop("while_loop", count, goes_on=starts, length=length)
        if length is not None:
            finished = build.apply("logical_not", unfinished)
            message = f"while_loop needs more than max_steps={length} steps: raise max_steps"
            results = [build.require(node, finished, LazyTensorError, message) for node in results]
        _, stacks = traced.stacked.nest(list(map(Tensor, [unfinished, *results[own:]])))
        return first.nest(_like(results[:own], traced.start)), stacks

    carry, stacks = call.run(record)
    return carry, stacks


def cond(pred: Any, yes: Callable[..., Any], no: Callable[..., Any], *args: Any) -> Any:
    """`yes(*args)` if the scalar `pred` is true, and otherwise `no(*args)`. Only that branch runs.

    Both are traced, and their results must agree in nesting, shapes and dtypes. A Python bool as `pred`
    just calls its branch.
    """
    call = LoopCall([yes, no], pred, args)

    def record() -> Any:
        given = tree.map(_shared, call.argument(args), args)
        if isinstance(pred, int):
            result = entry.call_plainly(yes if pred else no, *given)
            return tree.map(as_leaf, result) if call.at_once else result  # which makes its arrays new ones
        taken, results = _scalar(pred, "biuf", "the predicate of cond must be a scalar"), list[Values]()

        def side(function: Callable[..., Any]) -> tuple[Tensor, ...]:
            with handlers.watched(scopes.child("internal")):
                # New containers, so that what one branch does to them does not reach the other.
                results.append(
                    Values(entry.call_apart(function, *tree.map(lambda leaf: leaf, given)), "result")
                )
            results[0].check_like(
                results[-1], "the branches of cond must agree", ("from the first", "from the second")
            )
            return tuple(map(settled, results[-1].tensors, results[0].tensors))

        merged = branch_by_value(taken, lambda: side(yes), lambda: side(no))
        # What both branches hand on is still the caller's array, or a view of it.
        return results[0].nest([_anew(x, results[0].tensors) for x in merged])

    return call.run(record)


def _anew(x: Tensor, older: Sequence[Tensor]) -> Tensor:
    return tensor_like(x, node_of(distinct(node_of(x), *older)))


def _shared(leaf: Any, given: Any) -> Any:
    """An argument of both branches. As under jit, a Python int is static."""
    if isinstance(given, np.ndarray) and current.scope.trace is not None:
        return active().arrays.lift(given)
    found = leaf if isinstance(leaf, int) else as_leaf(leaf)
    if isinstance(found, Tensor) and found is not given:
        read_only(found, "cond has only a copy of it. Write to x.copy(), and return that")
    return found
