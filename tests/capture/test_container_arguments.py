"""Containers among the arguments that hold more than their items: static fields, attributes and hooks."""

import collections
import dataclasses
import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lazytensor as lt


@dataclasses.dataclass
class State:
    u: np.ndarray
    fixed: object = dataclasses.field(metadata={"static": True})


@dataclasses.dataclass(frozen=True)
class Mesh:
    name: str
    x: np.ndarray = dataclasses.field(compare=False)


@dataclasses.dataclass(frozen=True)
class Order:
    n: int


class Settings:
    def __init__(self):
        self.x, self.calls = 1.0, []

    def scaled(self, u):
        return self.x * u


def mass(state):
    return np.sum(state.u * state.fixed.x)


def test_equal_objects_in_a_static_field_may_hold_other_arrays():
    compiled = lt.jit(mass)
    assert [compiled(State(np.ones(2), Mesh("rod", np.full(2, x)))) for x in (1.0, 2.0)] == [2, 4]


def test_equal_frozen_values_in_a_static_field_share_a_trace():
    compiled = lt.jit(lambda state: state.u.sum() * state.fixed.n)
    assert [compiled(State(np.ones(2), Order(n))) for n in (2, 2, 3, 2)] == [4, 4, 6, 4]
    assert compiled.trace_count == 2


def test_a_static_number_may_change_between_calls():
    state, w = State(np.ones(2), 1.0), np.zeros(2)

    @lt.jit
    def step():
        w[:] = lt.grad(lambda s: s.fixed * s.u.sum())(state).u

    for state.fixed in (1.0, 0.5, 0.25):
        step()
        assert_allclose(w, state.fixed)


def test_an_object_in_a_static_field_is_followed():
    def noted(state):
        state.fixed.calls.append(found := mass(state))
        return found

    settings, value, slope = Settings(), lt.jit(noted), lt.grad(mass)
    by_method = lt.jit(lambda state: state.fixed(state.u))
    for settings.x in (1.0, 2.0, 3.0):
        value(state := State(np.ones(2), settings))
        assert_allclose(slope(state).u, settings.x)
        assert_allclose(by_method(State(np.ones(2), settings.scaled)), settings.x)
    assert settings.calls == [2, 4, 6]


@dataclasses.dataclass
class Model:
    w: np.ndarray

    def __call__(self, x):
        return np.sum(x * self.w**3)


class Layer(collections.namedtuple("Layer", "w")):
    __call__ = Model.__call__


@dataclasses.dataclass
class Vector(Model):
    __array_ufunc__ = None

    def __array__(self, dtype=None, copy=None):
        return self.w


def cubes(model):
    return np.sum(model.w**3)


def test_a_container_with_arithmetic_of_its_own_is_read_at_each_call():
    vector = Vector(np.ones(2))
    doubled = lt.jit(lambda: lt.tree.leaves(vector)[0] * 2)
    for vector.w in (np.ones(2), np.zeros(2)):
        assert_allclose(doubled(), 2 * vector.w)


@pytest.mark.parametrize("kind", [Model, Layer])
@pytest.mark.parametrize(
    ("use", "wanted"),
    [
        (lambda m: lt.grad(cubes)(m).w, lambda w: 3 * w**2),
        (lambda m: lt.grad(lambda x, m: x * cubes(m))(1.0, m), lambda w: np.sum(w**3)),
        (lambda m: lt.vmap(cubes)(m), lambda w: w**3),
        (lambda m: lt.jvp(cubes, (m,), (m,))[1], lambda w: 3 * np.sum(w**3)),
        (lambda m: lt.fori_loop(0, 2, lambda _, carry: carry, m).w, lambda w: w),
        (lambda m: lt.tree.map(lambda x: 2 * x, m).w, lambda w: 2 * w),
    ],
)
def test_a_container_that_can_be_called_is_data_to_a_transform(kind, use, wanted):
    held = {}
    compiled = lt.jit(lambda: use(held["model"]))
    for scale in (1.0, 2.0, 3.0):
        held["model"] = kind(w := scale * np.arange(1.0, 3.0))
        assert_allclose(compiled(), wanted(w))


def test_a_model_learns_in_a_compiled_step():
    @lt.jit
    def step(model):
        model.w = model.w - 0.1 * lt.grad(lambda m: m(1.0))(model).w
        return lt.grad(model)(1.0)  # and here it is the function

    model, w = Model(np.ones(2)), np.ones(2)
    for _ in range(4):
        w = w - 0.3 * w**2
        assert_allclose(step(model), np.sum(w**3))


@dataclasses.dataclass
class Spring:
    k: float

    @functools.cached_property
    def w(self):
        return np.sqrt(self.k)


def test_a_cached_value_is_not_taken_for_a_field():
    slope, spring = lt.grad(lambda s: s.w + s.k), Spring(4.0)
    assert slope(spring).k == 1.25 and spring.w == 2
    assert lt.tree.map(lambda x: 4 * x, spring).w == 4
    with pytest.raises(lt.LazyTensorError, match="has cached"):
        slope(spring)


def test_a_derivative_refuses_a_value_remembered_in_a_deque():
    recent = collections.deque(maxlen=4)

    def remembered(x):
        for key, value in recent:
            if key == x:
                return value
        recent.append((x, np.exp(x)))
        return recent[-1][1]

    remembered(1.0)
    assert_allclose(lt.grad(remembered)(2.0), np.exp(2))
    with pytest.raises(lt.LazyTensorError, match="reuses recent"):
        lt.grad(remembered)(1.0)


class Pair(collections.namedtuple("Pair", "a b")):
    scale = 1.0

    @functools.cached_property
    def rng(self):
        return np.random.default_rng(0)


def writes(pair):
    pair.out = pair.a * 2


def chooses(pair):
    first, second = Pair(pair.a, 1.0), Pair(pair.b, 2.0)
    first.scale, second.scale = pair.b * 3, pair.b * 5
    return (first if pair.a > 1.5 else second).scale


@pytest.mark.parametrize("has_scale", [False, True])
@pytest.mark.parametrize(
    "function",
    [writes, chooses, lambda p: p.a * p.scale, lambda p: p.a * p.rng.normal(), lambda p: len(vars(p))],
)
def test_a_named_tuples_own_attributes(same_story, function, has_scale):
    def scenario(jit):
        compiled, seen = jit(function), []
        for a in (1.0, 2.0, 3.0):
            vars(pair := Pair(a, 2.0)).update({"scale": 10 * a} if has_scale else {})
            seen += [compiled(pair), compiled(pair), getattr(pair, "out", None)]
        return seen

    same_story(scenario)


def test_they_reach_a_gradient():
    (pair := Pair(np.ones(2), None)).scale = 2.0
    assert_allclose(lt.grad(lambda x, p: p.scale * x @ p.a)(np.ones(2), pair), [2, 2])


@dataclasses.dataclass
class Base:
    a: float = 1.0


class Slotted(Base):
    __slots__ = ("scale",)


class Shape(tuple):
    pass


@pytest.mark.parametrize("kind", [collections.OrderedDict, collections.Counter, Shape, Slotted])
def test_an_attribute_that_comes_later(kind):
    compiled, given = lt.jit(lambda p, x: x * getattr(p, "scale", 1.0)), kind()
    assert compiled(given, 1.0) == 1
    given.scale = 5.0
    assert compiled(given, 1.0) == 5


class Backwards(collections.namedtuple("Backwards", "a b")):
    def __iter__(self):
        return iter((self.b, self.a))


@dataclasses.dataclass
class Kelvin:
    a: float
    b: float

    def __getattribute__(self, name):
        found = object.__getattribute__(self, name)
        return found + 273 if name == "a" else found


@pytest.mark.parametrize("is_passed", [False, True])
@pytest.mark.parametrize("kind", [Backwards, Kelvin])
def test_a_containers_hooks_run_once(kind, is_passed):
    compiled = lt.jit(lambda p=None: (p or outer).a - 2 * (p or outer).b)
    for a in (1.0, 2.0, 3.0):
        outer = kind(a, 9.0)
        assert compiled(*[outer] * is_passed) == outer.a - 18
