"""Positions in a population, as nodes: drawn with or without replacement, evenly or by weight."""

from lazytensor.frontend.tensors.streams import KEY
from lazytensor.graph import build
from lazytensor.graph.dtypes import FLOAT64, INT64
from lazytensor.graph.graph import Graph
from lazytensor.graph.nodes import Node
from lazytensor.graph.shapes import Shape, Size
from lazytensor.random import variates
from lazytensor.random.variates import op


def _under(key: Node, shape: Shape, limit: Node, population: Size) -> Node:
    narrow = isinstance(population, int) and population <= 2**32
    return build.cast(variates.below(key, shape, build.cast(limit, KEY), narrow), INT64)


def even(key: Node, shape: Shape, population: Size) -> Node:
    return _under(key, shape, build.size_of(population), population)


def weighted(key: Node, shape: Shape, weights: Node) -> Node:
    """By bisection of the running total."""
    population = int(weights.shape[0])
    totals = build.cumulative("add", weights, 0)
    totals = op("divide", totals, build.slice_axis(totals, 0, slice(-1, None)))
    level = variates.uniform(key, shape)
    found = build.full(shape, 0, INT64)
    for power in reversed(range((population - 1).bit_length())):
        # The last total is 1, which no level reaches.
        probe = op("minimum", op("add", found, (1 << power) - 1), population - 1)
        found = op(
            "where", op("less_equal", build.gather(totals, [probe]), level), op("add", probe, 1), found
        )
    return found


def even_distinct(key: Node, count: Size, population: Size) -> Node:
    """The first `count` swaps of a Fisher-Yates shuffle."""
    if count == 0:
        return build.iota(0)
    places = build.iota(count)
    partners = op(
        "add", places, _under(key, (count,), op("subtract", build.size_of(population), places), population)
    )

    step, partner, place, item = (build.placeholder((), INT64) for _ in range(4))
    before = build.placeholder((population,), INT64)
    # A step stacks its partner's item and leaves its own there. That write waits for the next step, so
    # that nothing reads the old order afterwards and it can be done in place.
    order = build.scatter(before, item, [place])
    outputs = [order, partner, build.gather(order, [step]), build.gather(order, [partner])]
    body, zero = Graph(outputs, [step, before, place, item, partner]), build.constant(0, INT64)
    start = [build.iota(population), zero, zero]
    return build.results(build.loop("shuffle", body, build.size_of(count), start, [partners], length=count))[
        -1
    ]


def weighted_distinct(key: Node, count: int, weights: Node) -> Node:
    """The first to arrive, when each waits for an exponential time whose rate is its weight."""
    waits = op(
        "subtract", op("log", op("add", variates.exponential(key, weights.shape), 1e-300)), op("log", weights)
    )
    return build.slice_axis(_sorting_order(waits), 0, slice(count))


def _sorting_order(values: Node) -> Node:
    """By a bitonic network, in which each pass compares every place with the place `place ^ mask`."""
    size = int(values.shape[0])
    masks: list[int] = []
    for level in range((size - 1).bit_length()):
        masks += [(2 << level) - 1, *[1 << lower for lower in reversed(range(level))]]
    places = build.iota(size)
    if not masks:
        return places

    step, mask = build.placeholder((), INT64), build.placeholder((), INT64)
    mine, order = build.placeholder((size,), FLOAT64), build.placeholder((size,), INT64)
    here = build.iota(size)
    there = op("bitwise_xor", here, mask)
    there = op("where", op("less", there, size), there, here)
    theirs = build.gather(mine, [there])
    swap = op("where", op("less", here, there), op("less", theirs, mine), op("less", mine, theirs))
    swapped = [op("where", swap, theirs, mine), op("where", swap, build.gather(order, [there]), order)]
    body = Graph(swapped, [step, mine, order, mask])
    passes = len(masks)
    loop = build.loop(
        "sort", body, build.size_of(passes), [values, places], [build.constant(masks, INT64)], length=passes
    )
    return build.results(loop)[1]
