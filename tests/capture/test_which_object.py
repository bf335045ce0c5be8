"""Which function is called, which item is picked, and whether two names are one object."""

import collections.abc
import dataclasses
import enum
import random
from types import SimpleNamespace

import numpy as np
import pytest

import lazytensor as lt

X = np.array([1.0, 2.0, 6.0])
STORIES = []
story = STORIES.append


@dataclasses.dataclass(eq=False)
class Body:
    mass: float


@story
def swaps_one_of_numpys_functions(jit):
    state, rng = SimpleNamespace(), np.random.default_rng(0)
    f, found = jit(lambda x: state.function(x)), []
    for state.function in (np.mean, np.max, np.cumsum, rng.normal, rng.exponential):
        found.append(f(X))
    return found


@story
def writes_to_a_row_that_numpy_picks(jit):
    def f(rows):
        child = rng.choice(rows)
        child += 1
        return child

    rng, rows = np.random.default_rng(0), np.eye(3)
    return jit(f)(rows), rows


@story
def writes_to_the_items_that_python_picks(jit):
    def f(x):
        array, (giver, taker) = rng.choice(arrays), rng.sample(bodies, 2)
        array += x
        giver.mass -= x[0]
        taker.mass += x[0]

    rng, arrays, bodies, f = random.Random(0), list(np.eye(3).copy()), [Body(1.0) for _ in "abc"], jit(f)
    arrays = [row.copy() for row in arrays]
    f(X), f(X)
    return arrays, bodies


@story
def tells_one_argument_from_the_others(jit):
    bodies = [Body(float(mass)) for mass in (1, 2, 4)]
    weights = {bodies[0]: 10.0}
    f = jit(lambda one, others: sum(x.mass for x in others if x is not one))
    g = jit(lambda one: one.mass * weights.get(one, 1.0) + sum(x != one for x in bodies))
    return [(f(body, bodies), g(body)) for body in bodies]


@story
def changes_an_attribute_of_an_enum(jit):
    member = enum.Enum("Mode", "FAST", module=__name__).FAST
    f, found = jit(lambda x, mode: x * mode.rate), []
    for member.rate in (1.0, 2.0, 3.0):
        found.append(f(X, member))
    return found


@story
def asks_whether_arguments_overlap(jit):
    f = jit(lambda a, b: a * (2 if np.shares_memory(a, b) else 1))
    return [f(X, X.copy()), f(X, X), f(X, X[::-1])]


class Ranked:
    def __lt__(self, other):
        return self.rank < other.rank


class Options(dict):
    __getattr__ = dict.__getitem__


class Rows(collections.abc.Sequence):
    def __init__(self):
        self.table = np.ones((2, 3))

    def __len__(self):
        return 2

    def __getitem__(self, position):
        return self.table[position]


@story
def sorts_by_what_has_changed(jit):
    entries, found = [Ranked(), Ranked()], []
    entries[0].rank, f = 0.0, jit(lambda x: x * sorted(entries)[0].rank)
    for entries[1].rank in (1.0, -5.0, -7.0):
        found.append(f(X))
    return found


@story
def makes_a_new_dict_of_its_own_class(jit):
    f = jit(lambda x: Options(total=x.sum(), count=0))
    first = f(X)
    first["count"] += 1
    return first, f(X * 2)


@story
def asks_for_an_attribute_that_comes_later(jit):
    result = pytest.importorskip("scipy.optimize").OptimizeResult(fun=1.0)
    f = jit(lambda x: x * getattr(result, "scale", 1.0))
    before = f(X)
    result["scale"] = 2.0
    return before, f(X)


@story
def writes_to_the_rows_of_its_own_sequence(jit):
    def f(x):
        for row in rows:
            row += x

    rows = Rows()
    jit(f)(X)
    return rows.table


@pytest.mark.parametrize("scenario", STORIES)
def test_as_in_python(scenario, same_story):
    same_story(scenario)


def test_a_derivative_sees_that_two_arguments_are_one_array():
    slope = lt.grad(lambda p, a, b: p * (a @ b + (100 if a is b else 0)))
    assert [slope(1.0, X, X.copy()), slope(1.0, X, X)] == [41, 141]
    assert lt.jit(lambda p, a: slope(p, a, a))(1.0, X) == 141


def test_a_derivative_cannot_tell_which_dataclass_it_has():
    body = Body(1.0)
    with pytest.raises(lt.LazyTensorError, match="cannot tell which object"):
        lt.grad(lambda p, one: p * (one is body))(1.0, body)


def test_a_derivatives_write_that_another_name_would_miss_raises():
    def through_a_dict(x, given):
        given["k"] = x[0]
        return model.parameters["k"] * x[1]

    def through_an_array(x, a, b):
        a += x
        return x @ b

    model = SimpleNamespace(parameters={"k": 1.0})
    for function, apart, shared in (
        (through_a_dict, [{"k": 1.0}], [model.parameters]),
        (through_an_array, [X.copy(), X], [X, X]),
    ):
        slope = lt.grad(function)
        slope(X, *apart)
        with pytest.raises(lt.LazyTensorError, match="by another name"):
            slope(X, *shared)


def test_a_loop_writes_to_an_object_that_it_carries():
    def step(_, state):
        state.total += 1.0
        return state

    state = SimpleNamespace(total=0.0)
    assert lt.fori_loop(0, 12, step, state) is state
    assert state.total == 12
