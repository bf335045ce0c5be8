import functools
import types

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lazytensor as lt

X = np.arange(1.0, 4.0)
SCALE = 2.0


def scaled(x):
    return sum(x * SCALE for _ in range(1)).sum()


@pytest.mark.parametrize(
    "wrap", [lt.jit, lt.grad, lambda f: lt.jit(lt.grad(f)), lambda f: lt.jit(lambda x: lt.jit(f)(x))]
)
def test_rebinding_a_global_retraces(monkeypatch, wrap):
    function = wrap(scaled)
    function(X)
    before = function(X)
    monkeypatch.setitem(globals(), "SCALE", 4.0)
    assert_array_equal(function(X), 2 * before)


def test_a_closure_variable_that_changes_becomes_an_input():
    shift = 1.0
    function = lt.jit(lambda x: x + shift)
    function(X)
    shift = float("1")
    function(X)
    assert function.trace_count == 1
    for value in (5.0, 6.0, 1.0):
        shift = value
        assert_array_equal(function(X), X + value)
    assert function.trace_count == 2


@pytest.mark.parametrize(
    "make",
    [
        lambda a, box: lambda x: x * a[0],
        lambda a, box: lambda x: x * (a + 0)[0],
        lambda a, box: lambda x, a=a: x * float(a[0]),
        lambda a, box: functools.partial(lambda a, x: x * a[0], a),
        lambda a, box: lambda x: (x * box.a)[:1] * x,
        lambda a, box: lambda x: x * box.a[::-1][2:],
        lambda a, box: lambda x: x * lt.asarray(box.a, dtype=np.float32)[0],
        lambda a, box: lambda x: x * lt.asarray([box.a, box.a])[1, 0],
        lambda a, box: lambda x: x * lt.constant(box.a)[0],
    ],
)
def test_changing_a_named_array_or_one_that_reaches_the_graph_retraces(make):
    array = np.ones(3)
    function = lt.jit(make(array, types.SimpleNamespace(a=array)))
    for value in (1, 1, 3):
        array[0] = value
        assert_array_equal(function(X), X * value)


def test_arrays_are_compared_by_their_bits():
    array = np.array([np.nan, 0.0, 1.0])
    function = lt.jit(lambda x: x / array)
    function(X)
    assert function(X)[1] == np.inf and function.trace_count == 1
    array[1] = -0.0
    assert function(X)[1] == -np.inf


def test_an_array_that_is_refilled_during_the_trace_counts_as_it_was_at_each_use():
    def function(x):
        buffer = np.zeros(3)
        for value in (1, 10):
            buffer[:] = value
            x = x + buffer
        return x

    assert_array_equal(lt.jit(function)(X), X + 11)


def test_captured_tensors_are_read_afresh_without_retracing():
    data = np.ones(3)
    shared = lt.asarray(data, copy=False)
    pending = shared * 2
    function = lt.jit(lambda x: x * shared + pending)
    for value in (1, 2, 3):
        data[:] = value
        assert_array_equal(function(X), X * value + 2 * value)
    assert function.trace_count == 1


def test_a_shared_tensor_that_is_read_while_tracing_is_watched():
    data = np.array(1.0)
    shared = lt.asarray(data, copy=False)
    function = lt.jit(lambda x: x * float(shared))
    for value in (1, 2):
        data[()] = value
        assert_array_equal(function(X), X * value)


def test_a_captured_tensors_pending_work_is_done_once_and_still_has_a_gradient():
    root = lt.asarray(X)
    weight = root * root
    function = lt.jit(lambda x: x + weight)
    assert_array_equal(function(X), X + X * X)
    assert "multiply" not in dict(function.program(X).graph.dag.nodes(data="op")).values()
    assert_array_equal(lt.gradients(function(lt.asarray(X)).sum(), [root])[0], 2 * X)


def test_a_global_that_only_a_class_body_reads_is_watched(monkeypatch):
    @lt.jit
    def scaled(x):
        class Settings:
            scale = SCALE

        return x * Settings.scale

    for scale in (2.0, 3.0):
        monkeypatch.setitem(globals(), "SCALE", scale)
        assert scaled(np.ones(1)) == scale
