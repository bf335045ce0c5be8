"""A step that changes a long list touches only a few of its items. Nothing here is timed."""

import heapq
from collections import defaultdict, deque

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lazytensor as lt
from lazytensor.schedule.loops import LoopKernel
from tests.loops.test_loop_costs import compiled, loops, step_work  # noqa: F401

X = np.random.default_rng(0).random(1500)


def filtered(x):
    kept = [0.0]
    for value in x:
        if value > 0.2:
            kept.append(value + kept[-1] / 2)
    return np.sum(kept)


def made_at_first_use(x):
    found = defaultdict(list)
    for value in x:
        if value < 0.5:
            found["low"].append(value)
    return np.sum(np.array(found["low"]) ** 2)


def rewritten(x):
    found = [0.0]
    for value in x:
        found.append(value)
        found[len(found) // 2] += value**2
    return np.sum(found)


def stack(x):
    waiting, total = [], 0.0
    for value in x:
        if value > 0.3:
            waiting.append(value)
        elif waiting:
            total += waiting.pop() * value
    return total


def written_or_read(x):
    y, total = x.copy(), 0.0
    for i in range(len(x)):
        if x[i] > 0.5:
            y[i], total = total, total / 2
        else:
            total += y[i // 2]
    return total


def heap(x):
    least = []
    for value in x:
        if value > 0.1:
            heapq.heappush(least, value)
    return least[0] + least[7]


def window(x):
    recent, total = deque(), 0.0
    for i, value in enumerate(x):
        recent.append((i, value))
        if len(recent) > 100:
            total += recent.popleft()[1] * recent[3][1]
            recent[-2] = i, total / 1e3
    return total + sum(value for _, value in recent)


def bounded_window(x):
    recent, total = deque(maxlen=200), 0.0
    for value in x:
        recent.append(value)
        total += recent[0] * recent[-1]
    return total + np.sum(np.array(recent) * np.arange(len(recent)))


def list_as_queue(x):
    waiting, total = list(x * 1.0), 0.0
    while len(waiting) > 9:
        if (value := waiting.pop(0)) > 0.5:
            waiting.append(value / 3)
        total += waiting.pop() if value < 0.1 else value**2
    return total + sum(waiting[2:5])


def last_few(x):
    path = [0.0]
    for value in x:
        path.append(value)
        path.append(np.mean(path[-5:]) * value + sum(path[-4:-3]) / 9)
    return path[-1]


IN_PLACE = [filtered, rewritten, stack, written_or_read, pytest.param(heap, marks=pytest.mark.slow)]
SELDOM_MOVED = [
    made_at_first_use,
    window,
    bounded_window,
    pytest.param(list_as_queue, marks=pytest.mark.slow),
]


@pytest.mark.parametrize("function", IN_PLACE)
def test_no_step_copies_it(function):
    f = lt.jit(function)
    assert_allclose(f(X), function(X), rtol=1e-12)
    assert max(map(step_work, loops(f, X))) < 32


@pytest.mark.parametrize("function", SELDOM_MOVED)
def test_items_move_only_in_a_branch(function):
    f = lt.jit(function)
    assert_allclose(f(X), function(X), rtol=1e-12)
    loop = next(x for x in loops(f, X) if x.stage.loop.kind != "cond")
    kernels = [x for x in loop.inner if not isinstance(x, LoopKernel)]
    assert max(stage.iterations for x in kernels for stage in x.stages) < 32


@pytest.mark.slow
@pytest.mark.parametrize("function", [*IN_PLACE, *SELDOM_MOVED, last_few])
def test_gradients_and_lanes(function):
    along, h = np.cos(np.arange(len(X))), 1e-8
    slope = (function(X + h * along) - function(X - h * along)) / (2 * h)
    assert_allclose(lt.grad(function)(X) @ along, slope, rtol=1e-4)
    assert_allclose(lt.vmap(function)(np.stack([X, X[::-1]])), [function(X), function(X[::-1])], rtol=1e-12)


def test_slices_of_a_list_that_has_just_grown():
    def parts(x, start, stop):
        found = [value for value in x if value > 0.5]
        found += [x[0], x[1]]
        return found[start:stop], found[start:], found[:stop]

    f = lt.jit(parts)
    for bounds in np.array([(-3, -1), (1, 2), (-1, 9), (-99, 99), (4, 2), (0, -2)]):
        assert f(X[:12], *bounds) == parts(X[:12], *bounds)


def test_its_bound_is_known_for_exported_c(tmp_path):
    def total(x):
        return np.sum([value**2 for value in x if value > 0.2])

    lt.jit(total).program(X).export_c(tmp_path, "f")
    assert (tmp_path / "f.c").exists()


@pytest.mark.parametrize("blank", [float, lambda: np.zeros(2)])
@pytest.mark.parametrize("size", [40, 300])
def test_a_delay_line_is_one_loop(blank, size):
    def delayed(x):
        line, copied, total = deque([blank() for _ in range(size)], size), [0.0] * size, 0.0
        for value in x:
            total = total / 2 + np.sum(line[0]) * copied[0]
            line.append(blank() + value)
            copied = [*copied[1:], value]
        return total

    f = lt.jit(delayed)
    assert_allclose(f(X), delayed(X), rtol=1e-12)
    assert "as a loop it failed" not in f.program(X).explain()
