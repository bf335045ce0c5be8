"""An argument with `__array__` is itself, unless the function can only mean its array."""

import dataclasses

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lazytensor as lt


class Wrapper:
    def __init__(self):
        self.data, self.shape = np.arange(5.0), (5,)

    def __array__(self, dtype=None, copy=None):
        return self.data


class Field(Wrapper):
    """It has a ghost cell at each end."""

    def __init__(self):
        super().__init__()
        self.T, self.version = 300.0, 0

    def __getitem__(self, at):
        return self.data[1:-1][at]

    def __setitem__(self, at, value):
        self.data[1:-1][at] = value
        self.version += 1

    def __len__(self):
        return 3

    def __iter__(self):
        return iter(self.data[1:-1])

    def heat(self, q):
        self.T += q


def writes(f, q):
    f[0] += q
    return np.sum(f)


def marks(f, q):
    f.last = q


@pytest.mark.parametrize(
    "function",
    [
        writes,
        marks,
        Field.heat,
        lambda f, q: np.asarray(f) * q / f.T,
        lambda f, q: len(f) * q,
        lambda f, q: isinstance(f, Field) * q,
        lambda f, q: [q * x for x in f],
        lambda f, q: np.sum(f) * q,
    ],
)
def test_its_own_code_runs(same_story, function):
    def scenario(jit):
        compiled, field, seen = jit(function), Field(), []
        for q in (1.0, 2.0, 3.0):
            seen.append(compiled(field, q))
            field.T += 1
            field.data[2] += 1
        return seen, field

    same_story(scenario)


def test_a_trace_for_arrays_does_not_serve_it(monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "c")
    first = lt.jit(lambda x: x[0])
    assert [first(x) for x in (np.arange(5.0), np.arange(5.0), Wrapper(), Field())] == [0, 0, 0, 1]


def test_a_bare_wrapper_is_an_array():
    assert_allclose(lt.grad(lambda x: (x * x).sum() / x.shape[0])(Wrapper()), np.arange(5.0) * 0.4)


@pytest.mark.parametrize(
    "function",
    [
        lambda f, same: (f is same["field"]) * 1.0,
        lambda f, same: f,
        lambda f, same: str(f) == str(same["field"]),
        lambda f, same: (same["field"].data.fill(3), np.mean(f))[1],
    ],
)
def test_it_is_the_callers_object(same_story, function):
    def scenario(jit):
        same = {"field": Field()}
        return jit(lambda f: function(f, same))(same["field"])

    same_story(scenario)


@pytest.mark.parametrize("is_passed", [False, True])
@pytest.mark.parametrize(
    "function",
    [
        lambda x: lt.vmap(lambda a, b: a * b)(x, np.arange(5.0)),
        lambda x: lt.scan(lambda total, a: (total + a, a), 0.0, x)[0],
        lambda x: lt.grad(lambda a: (a * a).sum())(x),
        lambda x: lt.fori_loop(0, 3, lambda _, a: a * 2, x),
    ],
)
def test_a_transform_within_gets_its_present_numbers(function, is_passed):
    compiled, wrapper = lt.jit(lambda x=None: function(x or wrapper)), Wrapper()
    for scale in (1.0, 2.0, 3.0):
        wrapper.data = scale * np.arange(5.0)
        assert_allclose(compiled(*[wrapper] * is_passed), function(wrapper.data))


def test_a_bare_wrapper_is_read_at_each_call():
    class Bare:
        def __array__(self, dtype=None, copy=None):
            return data

    def square(x):
        return (x * x).sum()

    functions = lt.jit(square), lt.jit(lambda x: lt.sum(x)), lt.jit(lt.grad(square)), lt.vmap(lambda x: x + 1)
    for data in (np.ones(2), np.array([2.0, 3.0])):
        for function, wanted in zip(functions, (data @ data, data.sum(), 2 * data, data + 1), strict=True):
            assert_allclose(function(Bare()), wanted)


def test_a_dataclass_may_be_one(agrees):
    @dataclasses.dataclass
    class Samples:
        data: np.ndarray

        def __array__(self, dtype=None, copy=None):
            return self.data

    agrees(lambda samples: np.gradient(samples), (Samples(np.arange(4.0) ** 2),))


def test_a_function_with_no_source_may_take_it_for_an_array():
    pick = lt.jit(eval("lambda x, at: np.sin(x)[at]"))
    assert_allclose(pick(Wrapper(), np.array([1])), [np.sin(1)])
