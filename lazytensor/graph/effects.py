"""Effects in a graph: Calls whose first operands are the address of the run and a token.

The next token depends on the Call's result, so effects keep their order and none is dropped. No two have one
token, so none is merged or hoisted, and the address is an input, so none is folded. A transform may copy one
freely, since the run replays it. What an effect does is not in the graph, but in a slot of the run.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NoReturn

from lazytensor.errors import LazyTensorError
from lazytensor.graph import build
from lazytensor.graph.array_ops import ArrayOp, Call, Core, InC, Option
from lazytensor.graph.control import Loop, Rule
from lazytensor.graph.dtypes import BOOL, FLOAT64, INT64, Array
from lazytensor.graph.graph import Graph, topological_order
from lazytensor.graph.nodes import Node
from lazytensor.graph.scalar_ops import ScalarOp
from lazytensor.runtime.effects import run_at

UNORDERED = -(2**62)  # the first token in a derivative's rule, which runs whenever it is needed

AFTER = ScalarOp("after", lambda token, _: token, "((void){1}, {0})", cost=0)


def _on_host(run: Array, token: Array, *operands: Array, slot: int, part: int, **options: Any) -> Array:
    if "form" in options:
        return run_at(int(run)).drawn(int(token), operands, slot)
    return run_at(int(run)).step(int(token), operands, slot, part)


def _no_result(*cores: Core, **options: Option) -> NoReturn:
    raise ValueError("an effect belongs to the trace that made it")


def _no_derivative(call: Call, cotangent: Node) -> NoReturn:
    message = (
        f"{label(call)} is a host call, which has no derivative. Give the function that makes it a rule "
        "with lt.custom_vjp, or pass its arguments through lt.stop_gradient"
    )
    raise LazyTensorError(call.at_line(message))


def _in_lanes(call: Call, operands: Sequence[Node], batched: Sequence[bool]) -> Node:
    """One lane after another. This is for copies and for rules: `vmap` orders the effects that it sees."""
    inner = [build.placeholder(x.shape, x.dtype) for x in call.operands]
    rows = [at for at, flag in enumerate(batched) if flag]
    shared = [at for at, flag in enumerate(batched) if not flag]
    body = Graph([call.replaced(inner)], [build.placeholder((), INT64), *[inner[at] for at in rows + shared]])
    size = operands[rows[0]].shape[0]
    given = [[operands[at] for at in group] for group in (rows, shared)]
    return build.results(build.loop("vmap", body, build.size_of(size), (), *given, length=size))[0]


def _draw_in_c(*cores: Core, form: int, slot: int, span: int, step: int, **_: Any) -> InC:
    error = MemoryError, "cannot keep the draws that the gradient needs"
    return InC("draw", (form, slot, span, step), 0, 10 * span, error)


# They are not registered, since no file may name them.
HOST_CALL = ArrayOp("host_call", (), _on_host, _no_result, None, _no_derivative, _in_lanes)
DRAW = replace(HOST_CALL, name="draw", in_c=_draw_in_c)


@functools.lru_cache(maxsize=256)
def _with_ranks(op: ArrayOp, ranks: tuple[int, ...]) -> ArrayOp:
    return replace(op, ranks=ranks)


def effect(
    op: ArrayOp,
    run: Node,
    token: Node,
    operands: Sequence[Node],
    result: Core,
    span: int = 1,
    **options: Option,
) -> tuple[Node, Node]:
    """A step's result, which has elements, and the next token. That is `span` further on."""
    given = (run, token, *operands)
    function = _with_ranks(op, tuple([len(x.shape) for x in given]))
    call = Call(given, *result, function, tuple(sorted({**options, "span": span}.items())))
    first = build.reshape(build.sliced(call, [slice(1)] * len(call.shape)), ())
    following = build.apply("add", token, build.constant(span, INT64))
    return call, build.apply(AFTER, following, build.cast(build.cast(build.real(first), BOOL), INT64))


def is_effect(node: Node) -> bool:
    return isinstance(node, Call) and node.function.numpy is _on_host


def label(call: Call) -> str:
    """What the user called."""
    return str(dict(call.options)["label"])


def effects_in(nodes: Sequence[Node], rules: bool = False) -> Iterator[Call]:
    """Those among the nodes and in their loops, and with `rules` in the derivatives that they hold."""
    for node in nodes:
        if isinstance(node, Loop):
            yield from effects_in(node.body.nodes, rules)
        elif isinstance(node, Call) and is_effect(node):
            yield node
        elif rules and isinstance(node, Rule) and node.backward:
            yield from effects_in(node.backward.nodes, rules)


def has_effects(node: Node) -> bool:
    return isinstance(node, Call | Loop) and any(effects_in([node]))


def has_copies(graph: Graph) -> bool:
    """Whether an effect is in the graph twice, so that its results must be logged."""
    sites = [dict(call.options)["site"] for call in effects_in(graph.nodes)]
    return len(set(sites)) < len(sites)


def effects_first(graph: Graph) -> Graph:
    """The graph with other work after the effects, so that a `raise` keeps it from running."""
    effects = list(filter(has_effects, graph.nodes))
    if not effects:
        return graph
    live = set(topological_order(graph.outputs))
    order = topological_order([*filter(live.__contains__, effects), *graph.outputs], graph.inputs)
    return Graph(graph.outputs, graph.inputs, order)


def refuse_effects(graph: Graph, holder: str, advice: str) -> None:
    for call in effects_in(graph.nodes):
        raise LazyTensorError(call.at_line(f"{holder} cannot carry the call of {label(call)}. {advice}"))


def completed(x: Node) -> Node:
    """A true scalar that can be had only by computing all of `x`."""
    count = build.reduce("add", build.cast(build.cast(x, BOOL), INT64), range(len(x.shape)))
    opaque = build.cast(build.reshape(count, ()), FLOAT64)  # integer ranges would decide the test
    return build.apply("greater_equal", opaque, build.constant(0.0))
