"""Functions and methods under `functools.cache`."""

import dataclasses
import functools
from types import SimpleNamespace

import numpy as np
import pytest

import lazytensor as lt

X = np.array([1.0, 2.0, 3.0])


def methods_keep_their_results(jit):
    @dataclasses.dataclass(eq=False)
    class Model:
        rng: np.random.Generator
        steps: int = 0

        @functools.cache  # noqa: B019
        def weights(self, n):
            return self.rng.normal(size=n)

    @jit
    def step(x):
        model.steps += 1
        weights = model.weights(3)
        weights += x
        return weights.sum()

    seen, (a, b) = [], (Model(np.random.default_rng(seed)) for seed in range(2))
    for model in (a, a, b, a, b):
        seen.append((step(X), model.weights(3).copy(), model.steps, model.rng.random()))
    return seen


def cleared_within(jit):
    state = SimpleNamespace(k=1.0)
    table = functools.cache(lambda: X * state.k)

    @jit
    def step(x):
        state.k += x[0]
        table.cache_clear()
        return x * table()

    return [(step(X), table()) for _ in range(3)]


def filled_by_compiled_code(jit):
    double = jit(lambda x: 2 * x)
    table = functools.cache(lambda: double(X))
    return jit(lambda x: x * table())(X), table()


@pytest.mark.parametrize("scenario", [methods_keep_their_results, cleared_within, filled_by_compiled_code])
def test_a_cache_holds_what_pythons_would(same_story, scenario):
    same_story(scenario)


@pytest.mark.parametrize(
    "before",
    [
        lambda s: setattr(s, "k", 2.0),
        lambda s: s.u.fill(0),
        lambda s: s.seen.append(1.0),
        lambda s: s.rng.random(),
    ],
)
def test_a_miss_that_would_depend_on_the_call_is_refused(before):
    state = SimpleNamespace(k=1.0, u=X.copy(), seen=[], rng=np.random.default_rng(0))
    total = functools.cache(lambda: state.k + state.u.sum() + sum(state.seen) + state.rng.random())
    with pytest.raises(lt.LazyTensorError, match=r"test_cached_functions.py:\d+: .* Remove its cache"):
        lt.jit(lambda x: (before(state), x * total()))(X)


def test_a_run_time_key_is_refused_only_if_a_hit_would_skip_something():
    rng = np.random.default_rng(0)
    square, noisy = functools.cache(lambda t: t * t), functools.cache(lambda t: t + rng.random())
    assert lt.grad(lambda t: square(t))(3.0) == 6
    with pytest.raises(lt.LazyTensorError, match="hit from a miss"):
        lt.jit(lambda t: noisy(t))(3.0)
