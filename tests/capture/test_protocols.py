"""Iterator classes, context managers and compiled methods, where run-time values decide what happens."""

import contextlib
import dataclasses
import functools
import itertools
import random
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
import scipy.integrate
import scipy.optimize

import lazytensor as lt

X = np.linspace(0, 1, 12)


@pytest.fixture(autouse=True)
def on_c(on_numpy, monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "c")


@dataclasses.dataclass
class Ridge:
    weight: float
    calls: int = 0

    @lt.jit
    def loss(self, w):
        return self.weight * (w @ w) - w.sum()

    @lt.jit
    def count(self):
        self.calls += 1

    @lt.jit
    def decay(self, t, y):
        return -self.weight * y


def test_a_stored_compiled_method_follows_its_dataclass():
    model = Ridge(1.0)
    slope, callbacks = lt.grad(model.loss), [model.count]
    step = lt.jit(lambda: [callback() for callback in callbacks])
    for model.weight in (1.0, 10.0, 100.0):
        assert slope(np.ones(1)) == 2 * model.weight - 1
        step()
    assert model.calls == 3


def test_a_library_calls_back_a_compiled_method_after_a_write():
    model = Ridge(0.0)

    @lt.jit
    def solve(y):
        model.weight += 1
        end = scipy.integrate.solve_ivp(model.decay, (0, 1), y, rtol=1e-8, atol=1e-10).y[0, -1]
        return end, scipy.optimize.minimize(model.loss, y).x[0]

    for weight in (1, 2, 3):
        assert np.allclose(solve(np.ones(1)), [np.exp(-weight), 0.5 / weight], rtol=1e-4)


class Halving:
    def __init__(self, x):
        self.x = x

    def __iter__(self):
        return self

    def __next__(self):
        if self.x < 1e-6:
            raise StopIteration
        self.x = self.x / 2
        return self.x


class Noisy:
    def __init__(self, x):
        self.x = x

    def __getitem__(self, position):
        self.x = self.x * X[::-1][position]
        return self.x


@pytest.mark.parametrize("kind", [Halving, Noisy])
def test_an_iterator_class_stops_with_its_loop(kind, agrees):
    def f(x, limit):
        steps = kind(x)
        for value in steps:
            if value < limit:
                break
        return steps.x, sum(kind(x))

    agrees(f, (1.0, 0.01), (1.0, -1.0), (3.0, 0.5))


def test_a_function_is_called_until_its_sentinel_or_a_break(same_story):
    def scenario(compiled):
        stack = X.tolist()

        @compiled
        def f(limit):
            for value in iter(stack.pop, 0.0):
                if value < limit:
                    break

        return f(0.7), stack

    same_story(scenario)


def test_a_librarys_iterator_with_effects_refuses_an_early_end():
    rng = np.random.default_rng(0)

    def f(limit):
        for value, _ in itertools.zip_longest((rng.random() for _ in range(5)), []):
            if value > limit:
                break

    with pytest.raises(lt.LazyTensorError, match="may end early"):
        lt.jit(f)(0.5)


def by_class(state, swallows):
    class Transaction:
        def __enter__(self):
            self.old = state.x

        def __exit__(self, kind, error, traceback):
            state.x, state.status = (self.old, "failed") if kind else (state.x, "done")
            return swallows

    return Transaction


def by_generator(state, swallows):
    @contextlib.contextmanager
    def transaction():
        old = state.x
        try:
            yield
        except (ValueError, IndexError):
            state.x, state.status = old, "failed"
            if not swallows:
                raise
        else:
            state.status = "done"

    return transaction


def without_handler(state, _):
    @contextlib.contextmanager
    def running():
        state.status = "running"
        yield
        state.status = "done"

    return running


@pytest.mark.parametrize("swallows", [False, True])
@pytest.mark.parametrize("make", [by_class, by_generator, without_handler])
def test_a_context_manager_sees_a_run_time_exception(make, swallows, same_story):
    def scenario(compiled):
        state, seen = SimpleNamespace(x=1.0, status=""), []
        manager = make(state, swallows)

        @compiled
        def f(x):
            with manager():
                state.x += x
                if x > 3:
                    raise ValueError("too large")
                return X[int(-x)]
            return -1.0

        for x in (1.0, 5.0, -20.0, 0.5):
            try:
                seen.append(float(f(x)))
            except (ValueError, IndexError) as error:
                seen.append(type(error).__name__)
            seen.append((float(state.x), state.status))
        return seen

    same_story(scenario)


def test_an_object_whose_init_has_raised_is_not_read(agrees):
    class Positive:
        def __init__(self, x):
            if x < 0:
                raise ValueError
            self.x = x

        def __sub__(self, other):
            return Positive(self.x - other)

    def f(x):
        try:
            return (Positive(x) - 1).x
        except ValueError:
            return -1.0

    agrees(f, (2.0,), (0.5,), (-1.0,))


@pytest.mark.parametrize("count", [2, 10])
def test_a_write_to_a_picked_array_shows_in_its_list(count, same_story):
    def scenario(compiled):
        rng = random.Random(0)

        @compiled
        def f(x):
            items = [x * i for i in range(count)]
            first, second = rng.choices(items, k=2)
            first += 1
            return second * 1, np.array(items)

        return [f(X[:2]) for _ in range(5)]

    same_story(scenario)


@pytest.mark.parametrize(
    "choose",
    [
        lambda centres, x: min(centres, key=lambda c: abs(c[0] - x)),
        lambda centres, x: centres[0][:1] if x > 2 else centres[1][1:],
        lambda centres, x: sorted(centres, key=lambda c: np.sin(c[0] * x))[0],
        lambda centres, x: [centres[0][i : i + 1] for i in range(12)][3],
    ],
)
def test_an_outer_array_that_a_run_chooses_is_returned_as_itself(choose, same_story):
    def scenario(compiled):
        centres = [X + k for k in range(10)]
        f = compiled(lambda x: choose(centres, x))
        for x in (0.4, 3.2):
            f(x)[:] += 0.25
        return centres

    same_story(scenario)


def test_a_record_in_two_long_lists_is_one_object():
    orders, large = [], []

    @lt.jit
    def book(prices):
        for price in prices:
            orders.append(order := {"price": price})
            if price > 0.5:
                large.append(order)

    book(X)
    assert list(map(id, large)) == list(map(id, orders[6:]))


@dataclasses.dataclass(eq=False)
class Agent:
    wealth: float

    @functools.cache  # noqa: B019
    def first_wealth(self):
        return self.wealth


def test_a_dataclass_argument_is_the_callers_own():
    agent = Agent(1.0)
    infected = {agent}
    f = lt.jit(lambda a: (a in infected, a.first_wealth(), SimpleNamespace(owner=a)))
    for agent.wealth in (1.0, 2.0):
        is_infected, first, result = f(agent)
        assert is_infected and first == 1 and result.owner is agent
    assert not f(Agent(1.0))[0]


@pytest.mark.parametrize("make", [lambda: {"wealth": 1.0}, lambda: Agent(1.0)])
def test_items_come_back_from_a_library_as_themselves(make, same_story):
    def scenario(compiled):
        agents = [make() for _ in range(3)]

        @compiled
        def trade(x):
            for first, _ in itertools.permutations(agents, 2):
                (first if isinstance(first, dict) else vars(first))["wealth"] += x

        return trade(1.0), agents

    same_story(scenario)


def test_a_pools_workers_leave_their_marks_once():
    marks = []

    @lt.jit
    def f(x):
        with ThreadPoolExecutor(1) as pool:
            return x * sum(pool.map(lambda i: marks.append(i) or i, range(3)))

    assert f(2.0) == 6 and marks == [0, 1, 2]


def test_a_patch_is_refused():
    settings = SimpleNamespace(k=1.0)

    def f(x):
        with mock.patch.object(settings, "k", 5.0):
            return x * settings.k

    with pytest.raises(lt.LazyTensorError, match="around the call"):
        lt.jit(f)(1.0)


def test_a_header_is_skipped(tmp_path, agrees):
    (path := tmp_path / "table.txt").write_text("a b\nc d\n1 2\n3 4\n")

    def f(x):
        with open(path) as file:
            file.readline()
            next(file)
            return x * np.loadtxt(file).sum()

    agrees(f, (1.0,), (2.0,))


def test_an_array_meets_a_list_of_traced_numbers(agrees):
    pose = np.arange(3.0)
    agrees(
        lambda x: (pose - [x, 1, x], (x, x, 2) * pose, pose @ [x, x, x], pose > [x, 1, 0]), (2.0,), (-1.0,)
    )
