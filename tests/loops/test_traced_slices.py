"""Slices whose bounds are known only at run time, against NumPy's."""

import itertools

import numpy as np
import pytest

import lazytensor as lt
from lazytensor.graph.control import Loop
from lazytensor.graph.graph import topological_order
from lazytensor.graph.nodes import Gather, Require
from lazytensor.tensor.tensor import node_of

BOUNDS = [np.int64(n) for n in (-(2**63), -9, -7, -3, -1, 0, 1, 4, 7, 8, 2**63 - 1)]


def normal(*shape):
    return np.random.default_rng(0).standard_normal(shape)


def python_loop(lower, upper, body, carry):
    for i in range(lower, upper):
        carry = body(i, carry)
    return carry


@pytest.mark.parametrize("step", [1, 3, -1, -2, None])
def test_clamping(step):
    def function(x, a, b, traced):
        s, y = step or traced, x.copy()
        y[a:b:s] *= 2
        return x[a:b:s], x[a::s], x[:b:s], x[a:b][::s], x[a:][1:-1], x[:b][-2:], y

    x, compiled = normal(7), lt.jit(function)
    for arguments in itertools.product(BOUNDS, BOUNDS, np.array([1] if step else [-3, -1, 1, 2])):
        for found, wanted in zip(compiled(x, *arguments), function(x, *arguments), strict=True):
            np.testing.assert_array_equal(found, wanted, strict=True)


def test_errors():
    x, n = normal(7), np.int64
    with pytest.raises(ValueError, match="step cannot be zero"):
        lt.jit(lambda x, s: x[::s])(x, n(0))
    with pytest.raises(TypeError, match="must be integers"):
        lt.jit(lambda x, s: x[s:])(x, np.float64(0))
    for position, size in (3, 3), (-4, 3), (0, 0):
        with pytest.raises(IndexError):
            lt.jit(lambda x, k, position=position: x[:k][position])(x, n(size))
    with pytest.raises(ValueError, match="same length"):
        lt.jit(lambda x, k: x[:k] + x[k:])(x, n(3))


def forward_substitution(loop, a, x):
    def step(i, x):
        x[i] = (x[i] - a[i, :i] @ x[:i]) / (4 + a[i, i] ** 2)
        return x

    return loop(0, 6, step, x.copy())


def elimination(loop, a, x):
    def step(k, a):
        a[k + 1 :, k] /= 4 + a[k, k] ** 2
        a[k + 1 :, k + 1 :] -= a[k + 1 :, k, None] * a[k, k + 1 :]
        return a

    return loop(0, 6, step, a * x)


def levinson(loop, a, x):
    def step(k, y):
        y[:k] += (a[0, k] + np.dot(np.flip(x[:k]), y[:k])) / 9 * y[:k][::-1]
        return y

    return loop(1, 6, step, a[1].copy())


def rows(loop, a, x):
    def step(i, a):
        row = a[i]
        row[i - 1] = a[i - 1][i] * x[i] + row[:i].sum()
        a[i][i:][::2] = row[0]
        return a

    return loop(0, 6, step, a.copy())


def segments(loop, a, x):
    def step(i, y):
        starts, columns = (x > 0).cumsum(), a[0].argsort()
        y[i] = (a[i, starts[i] : starts[i + 1] + 2] * x[columns[starts[i] : starts[i + 1] + 2]]).sum()
        return y

    return loop(0, 5, step, x.copy())


def windows(loop, a, x):
    def step(i, y):
        assert x[i : i + 3].shape == (3,)
        y[i] = (a[i : i + 3, 1:4] @ x[i : i + 3]).max()
        return y

    return loop(0, 4, step, x.copy())


PROGRAMS = [forward_substitution, elimination, levinson, rows, segments, windows]


@pytest.mark.parametrize("program", PROGRAMS)
def test_loops_and_their_gradients(program):
    a, x = normal(6, 6), normal(7, 6)[-1]
    found = lt.jit(lambda a, x: program(lt.fori_loop, a, x))(a, x)
    np.testing.assert_allclose(found, program(python_loop, a, x), rtol=1e-12)
    slopes = lt.grad(lambda a, x: np.sin(program(lt.fori_loop, a, x)).sum(), (0, 1))(a, x)
    da, dx = np.cos(a), np.cos(x)
    ends = [np.sin(program(python_loop, a + h * da, x + h * dx)).sum() for h in (1e-6, -1e-6)]
    np.testing.assert_allclose((slopes[0] * da).sum() + slopes[1] @ dx, (ends[0] - ends[1]) / 2e-6, rtol=1e-6)


@pytest.mark.parametrize("program", [forward_substitution, elimination, rows])
def test_a_step_reads_the_array_itself(program):
    result = program(lt.fori_loop, lt.placeholder((6, 6), float), lt.placeholder((6,), float))
    [loop] = [x for x in topological_order([node_of(result)]) if isinstance(x, Loop)]
    reads = [x for x in loop.body.nodes if isinstance(x, Gather)]
    assert reads
    assert not any(isinstance(x.operands[0], Gather) for x in reads)
    assert not any(isinstance(x, Require) and x.error is ValueError for x in loop.body.nodes)


def test_an_index_that_is_repeated_no_times_is_not_checked():
    pick = lt.jit(lambda x, count: x[np.full(count, 99)])
    assert pick(np.ones(3), np.int64(0)).shape == (0,)
    with pytest.raises(IndexError):
        pick(np.ones(3), np.int64(2))


def test_a_loaded_program_broadcasts_an_empty_slice(tmp_path):
    def added(x, at):
        y = x * 2
        np.add.at(y, at[at[0] : 1], x[at[0] : 1])
        return y

    x = np.arange(1.0, 4)
    lt.jit(added).program(x, np.arange(3)).save(tmp_path / "added.lt")
    for at in (np.array([0, 1, 2]), np.array([2, 1, 0])):
        np.testing.assert_array_equal(lt.load(tmp_path / "added.lt")(x, at), added(x, at))
