"""Programs with run-time sizes keep their values in files, and no edit of a length reads out of bounds."""

import pickle

import numpy as np
import pytest

import lazytensor as lt
from tests.loops import test_traced_slices as slices
from tests.loops.element_loops import LOOPS, TRACED
from tests.operations.test_run_time_sizes import STATEMENTS, X, program
from tests.serialize.editing import opened, sealed

A = np.random.default_rng(0).standard_normal((20, 20))


def check(function, tmp_path, *arguments):
    compiled = lt.jit(function).program(*arguments)
    compiled.save(tmp_path / "first.lt")
    lt.load(tmp_path / "first.lt").save(tmp_path / "again.lt")
    wanted = lt.tree.leaves(compiled(*arguments))
    copies = lt.load(tmp_path / "first.lt"), lt.load(tmp_path / "again.lt")
    for copy in (*copies, pickle.loads(pickle.dumps(compiled))):
        for found, value in zip(lt.tree.leaves(copy(*arguments)), wanted, strict=True):
            np.testing.assert_allclose(found, value, rtol=1e-9, atol=1e-12, strict=True)


def slow_but(quick, cases):
    return [pytest.param(x, marks=() if x in quick else pytest.mark.slow) for x in cases]


@pytest.mark.parametrize("name", slow_but(["writes"], STATEMENTS))
def test_functions(name, tmp_path):
    check(program(STATEMENTS[name], lt), tmp_path, X)


@pytest.mark.parametrize("f", slow_but([slices.levinson], slices.PROGRAMS))
def test_gradients_of_loops_over_slices(f, tmp_path):
    check(lt.value_and_grad(lambda a, x: np.sin(f(lt.fori_loop, a, x)).sum()), tmp_path, A[:6, :6], X[:6])


@pytest.mark.slow
@pytest.mark.parametrize("f", LOOPS)
def test_gradients_of_loops_over_elements(f, tmp_path):
    check(lt.value_and_grad(lambda a: np.sin(f(*TRACED, a)).sum()), tmp_path, A)


def test_a_list_that_grows_and_its_gradient(tmp_path):
    def halvings(x):
        found = [x]
        while found[-1].max() > 0.1:
            found.append(np.sin(found[-1]) / 2)
        return np.stack(found)

    check(lambda x: (halvings(x), lt.grad(lambda x: halvings(x).sum())(x)), tmp_path, X)


@pytest.mark.parametrize(("n", "error"), [(-5, None), (3, None), (25, IndexError), (2**60, MemoryError)])
def test_a_false_length(n, error, tmp_path):
    lt.jit(lambda x, n: x[:n] * 2).program(X, np.int64(0)).save(tmp_path / "true.lt")
    document, arrays = opened(tmp_path / "true.lt")
    unclamped = {"length": document["arguments"][1]["value"]["node"]}
    for row in document["nodes"]:
        row["shape"] = [unclamped if isinstance(size, dict) else size for size in row["shape"]]
    edited = lt.load(sealed(tmp_path / "false.lt", document, arrays))
    if error:
        with pytest.raises(error):
            edited(X, np.int64(n))
    else:
        np.testing.assert_array_equal(edited(X, np.int64(n)), X[: max(n, 0)] * 2)


def test_a_custom_rule_on_a_run_time_size_is_refused_but_pickles(tmp_path):
    double = lt.custom_vjp(lambda x: x * 2)
    double.defvjp(lambda x: (x * 2, x), lambda x, g: (g * x,))
    compiled = lt.jit(lambda x: double(x[x > 0])).program(X)
    with pytest.raises(lt.LazyTensorError, match="custom_vjp must not have run-time sizes"):
        compiled.save(tmp_path / "rule.lt")
    x = lt.asarray(X)
    slope = lt.gradients(pickle.loads(pickle.dumps(compiled))(x).sum(), x)
    np.testing.assert_allclose(slope.numpy(), np.maximum(X, 0))
