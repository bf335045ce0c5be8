"""Calls by keyword, and arguments that cannot be read or written where they are."""

from dataclasses import dataclass, field

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lazytensor as lt
from lazytensor.programs import jit, program

X, Y = np.array([1.0, 2.0]), np.array([5.0, 9.0])


def difference(a=0.0, b=0.0, times=1):
    return (a - b) * times


def test_calls_that_differ_only_in_their_keywords_are_told_apart():
    f = lt.jit(difference)
    calls = [
        ((X,), {"b": Y}),
        ((), {"a": X, "b": Y}),
        ((), {"b": X, "a": Y}),
        ((), {"b": X}),
        ((X,), {}),
        ((X, Y), {"times": 2}),
        ((X, Y), {"times": 3}),
    ]
    for args, kwargs in calls:
        for _ in range(2):
            assert_array_equal(f(*args, **kwargs), difference(*args, **kwargs))
    f(X, b=Y)
    with pytest.raises(TypeError, match="multiple values"):
        f(X, a=Y)


def test_a_repeated_call_by_keyword_takes_the_warm_path(monkeypatch):
    f = lt.jit(difference)
    compiled = f.program(X, Y)
    f(X, b=Y)
    compiled(X, b=Y)
    monkeypatch.delattr(jit, "CallArguments")
    monkeypatch.delattr(program, "bind")
    assert_array_equal(f(Y, b=X), Y - X)
    assert_array_equal(compiled(b=X, a=Y), Y - X)


@pytest.mark.parametrize("make", [lambda: np.zeros(2, ">f8"), lambda: np.zeros(17, "u1")[1:].view("f8")])
def test_a_program_writes_to_a_swapped_or_unaligned_argument(make):
    def bump(x):
        x[1] += 1

    compiled, x = lt.jit(bump).program(X), make()
    compiled(x)
    compiled(x=x)
    assert x.tolist() == [0, 2]


def test_a_refused_argument_is_named_with_one_line():
    f = lt.jit(difference)
    for call in f, f.program(X):
        with pytest.raises(TypeError, match=r"^test_calls.py:\d+: argument 'a': lazytensor"):
            call(X.astype(np.float16))


def test_stop_gradient_copies_a_numpy_array():
    stopped = lt.stop_gradient(X)
    assert_array_equal(stopped, X)
    assert not np.shares_memory(stopped, X)


def test_ravel_refuses_a_masked_array():
    with pytest.raises(TypeError, match="mask"):
        lt.tree.ravel([np.ma.array(X, mask=[True, False])])


@dataclass
class Scaled:
    x: np.ndarray
    by: object = field(metadata={"static": True})


def test_static_fields_and_keys_differ_by_type_as_static_arguments_do():
    f, counts = lt.jit(lambda s: (s.x * s.by, np.signbit(s.by))), np.arange(2)
    for by in 1, 1, 1.0, 1.0, True, 0.0, 0.0, -0.0:
        product, sign = f(Scaled(counts, by))
        assert_array_equal(product, counts * by, strict=True)
        assert sign == np.signbit(by)
    compiled = f.program(Scaled(counts, 1))
    assert compiled(Scaled(counts, 1))[0].tolist() == [0, 1]
    with pytest.raises(ValueError, match=r"by=1\.0\), and this program was traced for"):
        compiled(Scaled(counts, 1.0))
    same = lt.jit(lambda items: items)
    for key in 1, 1, 1.0, True:
        assert [*map(type, same({key: X}))] == [type(key)]
    for by in [1], X:
        with pytest.raises(TypeError, match="static fields of a dataclass must be hashable"):
            f(Scaled(counts, by))


def test_compiled_functions_and_numpys_are_static_arguments():
    def total(x, g):
        return g(x).sum()

    halved, slope = lt.jit(lambda x: x / 2), lt.grad(total)
    cases = [(halved, 0.5), (halved.program(X), 0.5), (np.mean, 0.5), (lt.vmap(lambda x: x * 3), 3)]
    for g, expected in cases * 2:
        assert slope(X, g).tolist() == [expected] * 2
    assert slope.trace_count == len(cases)
    assert lt.jit(total)(X, halved) == 1.5


def test_missing_attributes_say_what_to_write():
    class Model:
        method = lt.jit(lambda self, x: x)

    for f in lt.jit(difference), Model().method:
        for name in "explain", "profile", "save", "export_c", "graph", "kernels", "lower":
            assert name not in dir(f)
            with pytest.raises(AttributeError, match=r"test_calls.py:\d+: .* write f.program\(\*args\)"):
                getattr(f, name)
    with pytest.raises(AttributeError, match=r"Write x\[i\] = v"):
        lt.asarray(X).at[0].set(1)


def test_a_branch_chosen_by_a_python_bool_gives_a_fresh_array():
    chosen = lt.cond(True, lambda: X, lambda: Y)
    assert_array_equal(chosen, X, strict=True)
    assert not np.shares_memory(chosen, X)


def test_check_grad_passes_over_strings_in_the_result():
    with pytest.raises(AssertionError, match="finite differences"):
        lt.check_grad(lambda x: (lt.stop_gradient(x) * x, "label"), X)


@pytest.mark.filterwarnings("error")
def test_a_number_too_large_for_float32_is_infinite_without_a_warning():
    x = lt.placeholder((), lt.float32)
    negated = lt.compile([x], -x)
    assert [negated(value) for value in (1.0, 2.0, 1e300, 1e300)] == [-1, -2, -np.inf, -np.inf]
    for make in lt.asarray, lt.constant:
        assert make(np.array([1e300]), lt.float32).tolist() == [np.inf]
