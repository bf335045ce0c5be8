"""Positions in a population: drawn with or without replacement, evenly or by weight."""

from lazytensor.graph import build
from lazytensor.graph.dtypes import INT64
from lazytensor.graph.graph import Graph
from lazytensor.graph.nodes import Node
from lazytensor.graph.shapes import Size
from lazytensor.graph.terms import Term, f
from lazytensor.numpy.sort_ops import ARGSORT
from lazytensor.random import variates
from lazytensor.random.variates import Noise
from lazytensor.tensor.streams import KEY


def even(noise: Noise, population: Size, taken: Term | int = 0) -> Term:
    """Positions below `population - taken`."""
    narrow = isinstance(population, int) and population <= 2**32
    return variates.below(noise, (Term(build.size_of(population)) - taken).cast(KEY), narrow).cast(INT64)


def weighted(noise: Noise, weights: Term) -> Term:
    """By bisection of the running total."""
    population = int(weights.shape[0])
    totals = Term(build.cumulative("add", weights.node, 0))
    totals, level = totals / totals[-1:], variates.uniform(noise)
    found = Term(build.full(noise.shape, 0, INT64))
    for power in reversed(range((population - 1).bit_length())):
        # The last total is 1, which no level reaches.
        probe = f.minimum(found + ((1 << power) - 1), population - 1)
        found = f.where(Term(build.gather(totals.node, [probe.node])) <= level, probe + 1, found)
    return found


def even_distinct(key: Term, count: Size, population: Size) -> Node:
    """The first `count` swaps of a Fisher-Yates shuffle."""
    if count == 0:
        return build.iota(0)
    places = Term(build.iota(count))
    partners = places + even(Noise(key, (count,)), population, places)

    step, partner, place, item = (build.placeholder((), INT64) for _ in range(4))
    before = build.placeholder((population,), INT64)
    # A step stacks its partner's item and leaves its own there. That write waits for the next step, so
    # that nothing reads the old order afterwards and it can be done in place.
    order = build.scatter(before, item, [place])
    outputs = [order, partner, build.gather(order, [step]), build.gather(order, [partner])]
    body, zero = Graph(outputs, [step, before, place, item, partner]), build.constant(0, INT64)
    start = [build.iota(population), zero, zero]
    loop = build.loop("shuffle", body, build.size_of(count), start, [partners.node], length=count)
    return build.results(loop)[-1]


def weighted_distinct(key: Term, count: int, weights: Term) -> Node:
    """The first to arrive, when each waits for an exponential time whose rate is its weight."""
    waits = f.log(variates.exponential(Noise(key, weights.shape)) + 1e-300) - f.log(weights)
    return build.slice_axis(build.call(ARGSORT, waits.node), 0, slice(count))
