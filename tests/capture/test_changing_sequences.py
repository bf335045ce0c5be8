"""Lists and dicts that change while a loop runs over them."""

import collections
import heapq
import itertools

import numpy as np
import pytest

CASES = []
case = CASES.append


@case
def removes_and_leaves(t):
    orders = [1.0, 2.0, 3.0, 4.0]
    for order in orders:
        if order > t:
            orders.remove(order)
            break
    return orders


@case
def skips_the_item_after_a_removal(t):
    values, seen = [1.0, 2.0, 3.0, 4.0], 0.0
    for at, value in enumerate(values):
        seen += value
        if value > t:
            values.pop(at)
    return values, seen


@case
def removes_backwards(t):
    values = [1.0, 4.0, 3.0, 2.0]
    for value in reversed(values):
        if value > t:
            values.remove(value)
    return values


@case
def visits_what_it_appends(t):
    waiting = [8.0]
    for value in waiting:
        if value > t:
            waiting.append(value / 2)
    return waiting


@case
def zips_a_recurrence(t):
    found = [t]
    for last, step in zip(found, np.arange(12.0), strict=False):
        found.append(last * 0.5 + step)
    return found


@case
def maps_a_list_that_then_grows(t):
    values = [1.0, -2.0]
    sizes = map(abs, values)
    values.append(t)
    return sum(sizes)


@case
def writes_ahead_in_a_deque(t):
    values, total = collections.deque([1.0, 2.0, 3.0]), 0.0
    for value in values:
        total += value
        values[2] += t
    return total


@case
def writes_ahead_in_a_dict(t):
    amounts = dict.fromkeys(range(12), 1.0)
    for key, amount in amounts.items():
        amounts[(key + 1) % 12] += t * amount
    return amounts


@case
def holds_views_of_a_dict(t):
    amounts = {"a": 1.0}
    values, keys = amounts.values(), amounts.keys()
    amounts["a"] += t
    amounts["b"] = t
    return sum(values), len(keys)


@case
def writes_behind_a_product(t):
    values, total = np.ones(5), 0.0
    for a, b in itertools.product(values, values):
        total += a * b
        values[3] += t
    return total


@case
def pushes_a_float_among_ints(t):
    heap = [0, 5, 3]
    heapq.heappush(heap, t)
    return np.array(heap, float)


@pytest.mark.parametrize("function", CASES)
def test_as_in_python(function, agrees):
    agrees(function, (2.5,), (0.5,), (9.0,))


@pytest.mark.parametrize("backend", ["numpy", "c"])
@pytest.mark.parametrize("put", [lambda h, v: h.insert(0, v), lambda h, v: (h.insert(0, v), h.insert(0, -v))])
def test_a_loop_may_prepend(put, backend, agrees, monkeypatch):
    def f(x):
        history = []
        for step in range(10):
            put(history, x * (step + 1))
        return np.array(history)

    monkeypatch.setenv("LAZYTENSOR_BACKEND", backend)
    agrees(f, (1.0,), (np.array([2.0, 3.0]),))
