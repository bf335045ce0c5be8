"""Lists, deques and heaps whose lengths and orders depend on data."""

import bisect
import dataclasses
import heapq
import itertools
import statistics
from collections import deque

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lazytensor as lt

DATA = [np.random.default_rng(seed).normal(size=12) for seed in range(2)]
TABLE = np.linspace(-1, 1, 24).reshape(12, 2)


def heap_of_numbers(x):
    heap, taken = [0.0, 0.5], []
    for value in x:
        heapq.heappush(heap, value)
        if value > 0:
            taken.append(heapq.heappop(heap))
    return heap, taken


def heap_of_events(x):
    heap, total = [(x[i], i, "in") for i in range(3)], 0.0
    heapq.heapify(heap)
    while heap:
        time, i, kind = heapq.heappop(heap)
        total = total / 2 + time
        if kind == "in":
            heapq.heappush(heap, (time + abs(x[i + 3]), i, "out"))
    return total


def sorted_list(x):
    found = []
    for value in x:
        bisect.insort(found, value)
        if len(found) > 4:
            del found[1 if value > 0 else -2]
    return found


def removal(x):
    left, order = list(range(len(x))), []
    while left:
        order.append(min(left, key=lambda i: x[i]))
        left.remove(order[-1])
    return order, x[order]


def removal_of_what_is_missing(x):
    [x[0], x[1]].remove(x[2])


def window(x):
    recent, means = deque(maxlen=3), []
    for value in x:
        if value > -0.5:
            recent.append(value)
        elif value < -1:
            recent.appendleft(value)
        means.append(np.mean(recent) + recent[-1] if recent else 0.0)
    recent.rotate()
    return means, list(recent)


def breadth_first(x):
    waiting, seen = deque([(0, 0.0)]), []
    while waiting:
        i, cost = waiting.popleft()
        seen.append((i, cost))
        waiting.extend((j, cost + x[j]) for j in (2 * i + 1, 2 * i + 2) if j < len(x) and x[j] > -0.6)
    return seen, (2, x[2]) in seen, waiting


def sorted_tuples(x):
    rows = [(value > 0, value) for value in x]
    return sorted(rows), sorted(x, key=lambda value: (value > 0, round(value)), reverse=True)


def sorted_arrays(x):
    points = [x[:2] * 1, x[2:4] * 1, x[4:6] * 1]
    for _ in range(10):
        points.sort(key=lambda p: p @ p)
        points[-1] = (points[0] - points[-1]) / 2
    return points


def sorted_arrays_are_the_same_arrays(x):
    a, b = x[:2] * 1, x[2:4] * 1
    sorted([a, b], key=lambda p: p[0])[0][1] = 7
    return a, b


def columns(x):
    positions, values = zip(*[(i, value) for i, value in enumerate(x) if value > 0])  # noqa: B905
    return np.array(positions) * np.array(values)


def chosen_rows(x):
    return np.mean([row for row in x.reshape(6, 2) if row[0] > 0], axis=0), np.array(
        [p for p in TABLE if p[0] > x[0] - 1]
    )


def lookups(x):
    mass = {0: 1.0, 1: 12.0, "other": 3.0}
    return sum(mass[int(value > 0)] * value + mass.get(round(value), -1.0) for value in x)


def missing_key(x):
    return {0: 1.0}[int(x[0] * 100)]


def halves(value):
    while True:
        yield (value := value / 2)


def slices(x):
    signs = [sign * value for sign, value in zip(itertools.cycle([1, -1]), x)]
    small = list(itertools.takewhile(lambda value: abs(value) > 0.01, halves(x[0])))
    pairs = list(zip(x, halves(x[1]))), list(zip(itertools.accumulate(x), range(10)))  # noqa: B905
    return list(itertools.islice(halves(x[0]), 2, 20, 3)), signs, small, pairs


def summaries(x):
    kept = [value for value in x if value > -1]
    return statistics.mean(kept), statistics.stdev(kept), statistics.pvariance(x.tolist(), mu=0.0)


@pytest.mark.parametrize(
    "function",
    [
        pytest.param(heap_of_events, marks=pytest.mark.slow),
        *(heap_of_numbers, sorted_list, removal, removal_of_what_is_missing, window),
        *(breadth_first, sorted_tuples, sorted_arrays, sorted_arrays_are_the_same_arrays, columns, slices),
        *(summaries, chosen_rows, lookups, missing_key),
    ],
)
def test_it_does_what_python_does(agrees, function):
    agrees(function, *[(x,) for x in DATA])


@pytest.mark.slow
def test_the_gradient_follows_items_through_a_heap():
    x, steps = DATA[0], 1e-6 * np.eye(12)
    wanted = [(heap_of_events(x + h) - heap_of_events(x - h)) / 2e-6 for h in steps]
    assert_allclose(lt.grad(heap_of_events)(x), wanted, atol=1e-8)


def test_slices_with_bounds_from_data_are_assigned_and_deleted(agrees, monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "c")

    def spliced(x, start, stop):
        items = list(x)
        items[start:stop] = items[start:stop][::-1]
        items[stop:start] = [1.0, 2.0]
        del items[start : start + 2]
        items[:1] = []
        return items

    agrees(spliced, *[(DATA[0], *np.array(span)) for span in ((2, 7), (7, 2), (-4, 40), (0, -1))])


def test_item_of_an_array_whose_size_depends_on_data(agrees, monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "c")
    agrees(lambda x: x[x > 1].item(), *[(np.array(x),) for x in ([0.0, 2.0], [3.0, 2.0], [0.0, 0.0])])


def test_a_string_is_indexed_by_data(agrees, monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "c")

    def paired(at):
        return {("A", "U"): 2.0, ("G", "C"): 3.0}.get(("GAUC"[at], "CUGA"[at]), 0.0), "GGAU"[at]

    agrees(paired, *[(np.int64(at),) for at in (0, 1, 2, -1, 4)])


def test_a_deque_may_be_replaced_by_ones_of_other_limits(same_story):
    def scenario(jit):
        box, seen = {"window": deque()}, []
        push = jit(lambda y: (box["window"].append(y), box["window"].maxlen, sum(box["window"]))[1:])
        for limit in (3, 1, 2, 4):
            box["window"] = deque(box["window"], limit)
            seen += [push(1.0), push(2.0)]
        return seen

    same_story(scenario)


def test_a_list_that_keeps_its_length_needs_no_unrolling(agrees):
    def swapped(x, places):
        tour = list(range(12))
        for i, j in places:
            other = tour[:]
            other[i], other[j] = other[j], other[i]
            tour = other if x[other[i]] > 0 else tour
        return np.reshape(tour, (len(tour) // 4, 4)) @ np.ones(4)

    places = np.random.default_rng(0).integers(12, size=(30, 2))
    assert "needs a Python value" not in agrees(swapped, (DATA[0], places)).program(DATA[0], places).explain()


def test_ordered_dataclasses_are_sorted(agrees):
    @dataclasses.dataclass(order=True)
    class Job:
        due: float
        number: int = dataclasses.field(compare=False)

    agrees(lambda x: [job.number for job in sorted([Job(x[i], i) for i in range(4)])], *[(x,) for x in DATA])
