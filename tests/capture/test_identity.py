"""Arguments and outer arrays are the caller's own objects, where the function can tell."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lazytensor as lt

X = np.array([1.0, 2.0, 3.0])


def stored_containers(jit):
    model, history = SimpleNamespace(), []

    @jit
    def attach(log, settings):
        model.log = log
        history.append(settings)

    log, settings = [1.0], {"rate": 1.0}
    for step in range(3):
        attach(log, settings)
        model.log.append(float(step))
        settings["rate"] += 1
    return log, history


def moments_by_id(jit):
    weights = [X.copy(), X * 2]
    moments = {id(w): np.zeros(3) for w in weights}

    @jit
    def step():
        for w in weights:
            moments[id(w)] = 0.9 * moments.get(id(w), 1.0) + w
            w -= 0.1 * moments[id(w)]

    for _ in range(3):
        step()
    return weights, list(moments.values())


def cache_by_id(jit):
    cache, a, b = {}, X.copy(), X * 2
    f = jit(lambda *given: cache.setdefault(id(given[0]["x"]), given[0]["x"].sum()))
    return [(f({"x": np.add(x, 1, out=x)}), len(cache)) for x in (a, a, b, b, a)]


def last_argument(jit):
    last, a, b = SimpleNamespace(x=None, value=0.0), X.copy(), X * 2

    @jit
    def f(x):
        if x is not last.x:
            last.x, last.value = x, x.sum()
        return last.value

    return [f(np.add(x, 1, out=x)) for x in (a, a, b, b, a, a)]


def default_settings(jit):
    default = {"k": 1.0}
    f = jit(lambda x, settings: x * (2 if settings is default else 1))
    return [f(X, settings) for settings in ({"k": 1.0}, default, {"k": 1.0})]


def tied_later(jit):
    model = SimpleNamespace(a=X.copy(), b=X.copy())
    f = jit(lambda x: x * (2 if model.a is model.b else 1))
    before = f(X)
    model.b = model.a
    return before, f(X)


def passed_twice(jit):
    f = jit(lambda name, count, x, y: x * (2 if x is y else 1))
    return [f("a", 1, X, y) for y in (X.copy(), X, X.copy(), X)]


@pytest.mark.parametrize(
    "scenario",
    [
        stored_containers,
        moments_by_id,
        cache_by_id,
        last_argument,
        default_settings,
        tied_later,
        passed_twice,
    ],
)
def test_identity_is_as_in_python(same_story, scenario):
    same_story(scenario)


@pytest.mark.parametrize("function", [lambda x: x * (2 if x is X else 1), lambda x: x * len({id(x)})])
def test_an_array_whose_identity_is_asked_stays_an_input(function):
    f = lt.jit(function)
    assert_allclose(f.program(X + 1)(X + 5), function(X + 5))
    assert isinstance(f(lt.asarray(X + 2)), lt.Tensor)
