"""`is`, `==` and order among objects that loops have built, and results that are the caller's own objects."""

import collections
import dataclasses
import functools
import random
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse.linalg

import lazytensor as lt

X = np.array([1.0, 2.0, 3.0])
Cell = collections.namedtuple("Cell", "row column")


@pytest.fixture(autouse=True)
def on_c(on_numpy, monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "c")


class Body:
    def __init__(self, x):
        self.x = x


def points(count):
    return np.random.default_rng(count).random((count, 2))


def pairs(items, number):
    return sum(number(a) * number(b) for a in items for b in items if a is not b)


def without_lowest(p):
    bodies = [Body(x) for x in p]
    bodies.remove(min(bodies, key=lambda body: body.x[0]))
    return np.array([body.x for body in bodies])


def accepted(p):
    x, count = p[0] * 1, 0
    for proposal in p:
        y = proposal * 1 if proposal[0] > 0.5 else x
        count, x = count + (y is not x), y
    return count


@pytest.mark.parametrize("count", [4, 12])
@pytest.mark.parametrize(
    "function",
    [
        lambda p: pairs([Body(x) for x in p], lambda body: body.x[0]),
        lambda p: pairs([2 * x for x in p], np.sum),
        lambda p: pairs(list(p), np.sum),
        lambda p: pairs([(x[0], x[1]) for x in p], sum),
        lambda p: pairs(range(len(p)), lambda i: p[i, 0]),
        lambda p: (lambda b: (b[3] in b, b.index(b[2]), b.count(b[1]), b[0] == b[0], b[0] != b[1]))(
            [Body(x) for x in p]
        ),
        lambda p: (lambda b: (len(set(b + b)), id(b[0]) == id(b[0])))([Body(x) for x in p]),
        without_lowest,
        accepted,
    ],
)
def test_items_keep_their_identity(function, count, agrees):
    agrees(function, (points(count),))


def test_a_long_list_tells_its_items_apart_in_a_compiled_loop():
    f = lt.jit(lambda p: pairs([Body(x) for x in p], lambda body: body.x[0]))
    x = points(500)[:, 0]
    assert np.isclose(f(points(500)), x.sum() ** 2 - x @ x)
    assert "unrolled" not in f.program(points(500)).explain()


def test_is_on_a_float_that_paths_have_merged_is_right_or_raises(agrees):
    def smoothed(xs):
        mean = np.nan
        for x in xs:
            if x > 0:
                mean = x if mean is np.nan else 0.9 * mean + 0.1 * x
        return mean

    agrees(smoothed, (np.arange(30.0),))
    with pytest.raises(lt.LazyTensorError, match="Write =="):
        lt.jit(lambda x: (x if x > 0 else 2 * x) is x)(1.0)


WALLS, REWARDS = {Cell(1, 2), Cell(0, 0)}, {(1, 2): 5.0, (2, 1): 7.0}


class Items(list):
    pass


@pytest.mark.parametrize(
    "function",
    [
        lambda x: (Cell(*x) == Cell(1, 2), Cell(*x) != Cell(1, 2), Cell(*x) in [Cell(1, 2)]),
        lambda x: (Cell(*x) in WALLS, (x[0], x[1]) in REWARDS, REWARDS.get(Cell(*x), 0.0)),
        lambda x: (Items([x[0]]) == Items([1]), {"a": x[0]} == {"a": 1}, {"a": x[0]} != {"b": 1}),
    ],
)
def test_containers_of_traced_values_are_compared(function, agrees):
    agrees(function, *[(np.array(x),) for x in ([1, 2], [1, 1], [2, 1])])


def test_long_lists_of_objects_are_compared(agrees):
    bodies = [Body(0.0) for _ in range(4000)]
    agrees(lambda x: (bodies == bodies[:], bodies == bodies[::-1]), (1.0,))


def test_a_captured_lazy_array_is_returned_as_numpys():
    state = SimpleNamespace()
    f = lt.jit(lambda: state.u)
    for k in range(3):
        state.u = lt.asarray(X * k)
        assert type(f()) is np.ndarray


class Downwards(NamedTuple):
    x: float

    def __lt__(self, other):
        return self.x > other.x


@functools.total_ordering
class Fitness:
    def __init__(self, x, name):
        self.x, self.name = x, name

    def __lt__(self, other):
        return self.x < other.x

    def __eq__(self, other):
        return self.x == other.x


@pytest.mark.parametrize("count", [4, 12])
@pytest.mark.parametrize(
    "function",
    [
        lambda x: (sorted([Downwards(a) for a in x])[0].x, Downwards(x[0]) > Downwards(x[1])),
        lambda x: [o.name for o in sorted([Fitness(a, i) for i, a in enumerate(x)])],
        lambda x: [o.name for o in sorted([Fitness(a, i) for i, a in enumerate(x)], reverse=True)],
        lambda x: max(Fitness(a, i) for i, a in enumerate(x)).name,
    ],
)
def test_objects_are_ordered_by_their_own_methods(function, count, agrees):
    agrees(function, (np.round(points(count)[:, 0] * 3),))


def test_objects_are_shuffled_and_sampled(same_story):
    def scenario(compiled):
        rng, bodies = random.Random(0), [Body(float(k)) for k in range(4)]
        memory = collections.deque([Body(X * k) for k in range(3)])

        @compiled
        def step(x):
            rng.shuffle(bodies)
            for rank, body in enumerate(bodies):
                body.x += rank * x
            return sum(each.x for each in rng.sample(memory, 2))

        return [(step(1.0), [body.x for body in bodies]) for _ in range(2)]

    same_story(scenario)


def test_written_arguments_are_returned_as_themselves():
    @lt.jit
    def descend(weights, slope):
        for w in weights:
            w -= 0.25 * slope
        return weights, weights[0][1:]

    own = [np.ones(3), np.ones(3)]
    weights = list(own)
    for _ in range(4):
        weights, tail = descend(weights, X)
    assert weights[0] is own[0] and tail.base is own[0] and own[1].tolist() == [0, -1, -2]


def test_an_empty_view_is_returned_empty(agrees):
    agrees(lambda x, y: (x.fill(0), y[-2::-2])[1], (X, np.ones(1)))


@pytest.mark.parametrize("size", [3, 5000])
@pytest.mark.parametrize("writes", [False, True])
def test_outer_state_is_returned_as_itself(size, writes):
    state = SimpleNamespace(u=np.ones(size), history=[])

    @lt.jit
    def step(r):
        if writes:
            state.u[1:] += r
        return state.u, state.history

    for _ in range(3):
        u, history = step(1.0)
        assert u is state.u and history is state.history


def test_a_result_is_outer_state_on_one_path(same_story):
    def scenario(compiled):
        state = SimpleNamespace(u=X.copy(), calls=0)

        @compiled
        def f(x):
            state.calls += 1
            return state.u if x > 0 else 2 * state.u

        return [f(x) is state.u for x in (1.0, -1.0, 1.0)]

    same_story(scenario)


def test_a_container_that_is_passed_through_stays_shared_except_by_a_program():
    step = lt.jit(lambda state: {"x": state["x"] * state["settings"]["k"], "settings": state["settings"]})
    state = {"x": X, "settings": (settings := {"k": 1.0})}
    for settings["k"] in (1.0, 2.0, 3.0):
        state = step(state)
    assert state["x"].tolist() == [6, 12, 18] and state["settings"] is settings
    copied = step.program(state)({"x": X, "settings": {"k": 2.0}})
    assert copied["x"].tolist() == [2, 4, 6] and step(state)["settings"] is settings


def test_a_function_that_only_computes_gives_fresh_arrays():
    settings = dataclasses.make_dataclass("Settings", ["k"], frozen=True)(2.0)
    found = lt.jit(lambda x, settings: (x, x[1:], settings))(X, settings)
    assert not any(np.shares_memory(x, X) for x in found[:2])


def test_stored_arrays_share_what_they_would(same_story):
    def scenario(compiled):
        state = SimpleNamespace(a=np.ones((2, 3)))

        @compiled
        def f(x):
            state.a = state.a * x
            state.flat, state.dense, state.rows = state.a.ravel(), np.ascontiguousarray(state.a), []
            for _ in range(20):
                state.rows.append(state.a)

        f(2.0)
        state.a += 1
        return state

    same_story(scenario)


def test_an_assignment_of_the_classs_default_is_made():
    class Solver:
        mode = "euler"

        @lt.jit
        def choose(self, mode=None):
            self.mode = mode or self.mode

    first, second = Solver(), Solver()
    for solver in (first, first, second):
        solver.choose()
    assert vars(second) == {"mode": "euler"}


def test_a_compiled_object_has_its_attributes():
    class Net:
        def __init__(self):
            self.training, self.calls = True, 0

        def __call__(self, x):
            self.calls += 1
            return 2 * x if self.training else x

    net = lt.jit(Net())
    outer = lt.jit(lambda x: net(x) + net.calls)
    assert (net(1.0), outer(1.0)) == (2, 4)
    net.training = False
    assert (net(1.0), outer(1.0), net.calls) == (1, 5, 4)
    with pytest.raises(AttributeError, match=r"f\.program"):
        net.explain()


def test_a_compiled_function_counts_in_its_own_attribute():
    @lt.jit
    def f(x):
        f.calls += 1
        return x * f.calls

    f.calls = 0
    assert ([f(1.0) for _ in range(3)], f.calls) == ([1, 2, 3], 3)


def test_blas_refuses_a_column_that_it_might_copy():
    with pytest.raises(lt.LazyTensorError, match="depends on its layout"):
        lt.jit(lambda a, x: scipy.linalg.blas.daxpy(x, a[:, 0]))(np.ones((3, 3)), X)


def test_a_subclass_of_linear_operator_is_read_at_each_call():
    class Scaling(scipy.sparse.linalg.LinearOperator):
        def _matvec(self, x):
            return self.k * x

    operator = Scaling(float, (3, 3))
    solve = lt.jit(lambda b: scipy.sparse.linalg.cg(operator, b)[0])
    for operator.k in (2.0, 4.0):
        assert np.allclose(solve(X), X / operator.k)


@pytest.mark.parametrize("count", [6, 70])
def test_a_dataset_is_shuffled_at_each_epoch(count, same_story):
    def story(jit):
        data = [(x, float(at % 2)) for at, x in enumerate(points(count))]
        first = data[0][0]
        random.seed(0)

        @jit
        def train(w):
            for _ in range(10):
                random.shuffle(data)
                for x, y in data:
                    w = w - 0.1 * (w @ x - y) * x
            return w

        return train(np.zeros(2)), [x is first for x, _ in data], data

    same_story(story)


def test_picks_from_one_list_may_be_one_array(same_story):
    def picked_twice(x):
        items = [x * 1, x * 2]
        a, b = random.choice(items), random.choice(items)
        random.shuffle(items)
        a += 1
        return b, items[0]

    def story(jit):
        random.seed(0)
        return list(map(jit(picked_twice), [X] * 6))

    same_story(story)


def filtered(items, k):
    items[:] = [p for p in items if p[0] > k / 20]


@pytest.mark.parametrize("change", [filtered, lambda items, k: items.sort(key=lambda p: k * p[0])])
def test_a_loop_keeps_the_arrays_of_a_list_that_it_reorders(change, same_story):
    def story(jit):
        items = list(table := points(6))

        @jit
        def run(k):
            for step in range(10):
                change(items, k * step)

        run(1.0)
        table += 100
        return items

    same_story(story)


def test_objects_are_sorted_at_each_step(same_story):
    def story(jit):
        bodies = [Body(x) for x in points(12)]
        last = bodies[-1]

        @jit
        def run(k):
            for step in range(10):
                bodies.sort(key=lambda body: np.sin(k * step + body.x[0]))
            return np.array([body.x for body in bodies])

        return run(1.0), [body is last for body in bodies]

    same_story(story)


@pytest.mark.parametrize("alternates", [False, True])
def test_an_inner_loop_appends_one_array_many_times(alternates, same_story):
    def story(jit):
        @jit
        def f(a):
            for _ in range(11):
                a, b = a - 1, a * 2
                for step in range(11):
                    history.append(b if alternates and step % 2 else a)

        history = []
        f(np.zeros(1))
        history[-1] += 5
        return history

    same_story(story)
