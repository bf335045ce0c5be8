"""Memory or a position that the compiled code knows by one name, and something else by another."""

import collections
import dataclasses
import functools
import io
import multiprocessing
import pickle
import shutil
import sqlite3
import types

import numpy as np
import pandas as pd
import pytest
import scipy.optimize
import scipy.sparse
import scipy.stats
from numpy.testing import assert_allclose
from scipy.sparse.linalg import LinearOperator, gmres

import lazytensor as lt

TRANSFORMS = pytest.mark.parametrize(
    "apply",
    [
        lambda model, w: lt.value_and_grad(model.loss)(w)[0],
        lambda model, w: lt.jvp(model.loss, (w,), (np.ones(2),))[0],
        lambda model, w: lt.vjp(model.loss, w)[0],
        lambda model, w: lt.jit(lt.value_and_grad(model.loss))(w)[0],
        lambda model, w: lt.jit(lambda: lt.value_and_grad(model.loss)(w)[0])(),
    ],
)


class Model:
    def __init__(self):
        self.w = np.array([3.0, 4.0])

    def loss(self, w):
        w /= np.linalg.norm(w)
        return w @ self.w


@TRANSFORMS
def test_a_write_to_a_variable_is_not_missed_by_its_other_name(apply):
    model = Model()
    with pytest.raises(lt.LazyTensorError, match="Use one name, or pass a copy"):
        apply(model, model.w)


@TRANSFORMS
def test_a_copy_may_be_written(apply):
    model = Model()
    assert_allclose(apply(model, model.w.copy()), 5)


def test_a_lane_does_not_miss_its_write_to_a_dict():
    def lane(w, given):
        given["n"] += w
        return stats["n"]

    stats = {"n": 0.0}
    with pytest.raises(lt.LazyTensorError, match="only a copy"):
        lt.vmap(lane, in_axes=(0, None))(np.ones(3), stats)


def test_a_derivative_does_not_draw_a_cached_property_again():
    @dataclasses.dataclass
    class Problem:
        size: int

        @functools.cached_property
        def noise(self):
            return np.random.rand(self.size)

    gradient, problem = lt.grad(lambda w, problem: w @ problem.noise), Problem(2)
    with pytest.raises(lt.LazyTensorError, match="Read that once before the call"):
        gradient(np.ones(2), problem)
    assert_allclose(problem.noise, gradient(np.ones(2), problem))


def test_a_captured_array_changes_its_layout():
    @lt.jit
    def poke(x):
        table.ravel()[1] += x

    table = np.zeros((3, 2)).T
    poke(1.0)
    table = np.zeros((2, 3))
    poke(1.0)
    assert table[0, 1] == 1


def test_an_array_from_dlpack_is_a_view():
    u = np.ones(2)
    lt.jit(lambda x: np.from_dlpack(u).fill(x))(3.0)
    assert u.tolist() == [3, 3]


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize("unwrap", [lambda u: np.ma.array(u).data, lambda u: np.asmatrix(u).A1])
@pytest.mark.parametrize("make", [lambda x: np.ones(2), lambda x: np.ones(2) * x])
@pytest.mark.parametrize("written", [0, 1])
def test_an_array_that_is_taken_out_of_its_wrapper_misses_no_write(unwrap, make, written):
    def f(x):
        pair = (u := make(x)), unwrap(u)
        pair[written][0] += x
        return pair[1 - written].sum()

    with pytest.raises((lt.LazyTensorError, ValueError), match="copy"):
        lt.jit(f)(2.0)


def through_a_proxy():
    def f(x):
        settings.k += 1
        return x * view["k"]

    settings = types.SimpleNamespace(k=1.0)
    view = types.MappingProxyType(vars(settings))
    return f


def a_reused_buffer():
    def states(u):
        while True:
            u += 1
            yield u

    stream = states(np.zeros(2))
    return lambda x: np.add(next(stream), next(stream)) * x


def shared_memory():
    shared = multiprocessing.Array("d", 7)
    return lambda x: np.frombuffer(shared.get_obj()).fill(x)


def floats_of_complex_numbers():
    def f(x):
        z[:] += x
        return floats.sum()

    floats = (z := np.zeros(2, complex)).view(float)
    return f


def leaves_of_a_tree():
    def f(x):
        model.tree_.value[:] += x
        return model.predict(np.eye(2))

    model = pytest.importorskip("sklearn.tree").DecisionTreeRegressor().fit(np.eye(2), [0, 1])
    return f


def a_parameter_of_torchs():
    def f(x):
        optimiser.step()
        return w * x

    torch = pytest.importorskip("torch")
    p = torch.ones(1, requires_grad=True)
    p.grad, optimiser, w = torch.ones(1), torch.optim.SGD([p], 0.1), p.detach().numpy()
    return f


def a_cursor():
    cursor = sqlite3.connect(":memory:").execute("select 1.0 union select 2.0")
    return lambda x: x + cursor.fetchone()[0] if x > 1 else x


def an_unpickler():
    reader = pickle.Unpickler(io.BufferedReader(io.BytesIO(pickle.dumps(1.0) * 3)))
    return lambda x: x + reader.load() if x > 1 else x


@pytest.mark.parametrize(
    ("program", "message"),
    [
        (through_a_proxy, "cannot see the earlier write"),
        (a_reused_buffer, "next changes the array that next gave"),
        (shared_memory, "only a copy"),
        (floats_of_complex_numbers, "Use .real and .imag"),
        (leaves_of_a_tree, "only a copy"),
        (a_parameter_of_torchs, "has changed w"),
        (a_cursor, "took an item"),
        (an_unpickler, "took an item"),
    ],
)
def test_what_would_be_missed_is_refused(program, message):
    with pytest.raises((lt.LazyTensorError, ValueError), match=message):
        lt.jit(program())(0.5)


def test_an_optimiser_sees_a_write_to_its_gradient():
    @lt.jit
    def step(x):
        gradient[:] = x
        optimiser.step()

    torch = pytest.importorskip("torch")
    p = torch.ones(1, requires_grad=True)
    p.grad, optimiser = torch.zeros(1), torch.optim.SGD([p], 0.1)
    gradient = p.grad.numpy()
    assert_allclose([(step(x), p.item())[1] for x in (1.0, 2.0, 3.0)], [0.9, 0.7, 0.4], rtol=1e-6)


@pytest.mark.parametrize(
    "change", [lambda path: shutil.move(path, f"{path}.old"), lambda path: path.write_text("")]
)
def test_a_file_is_not_changed_for_a_branch_that_is_not_taken(change, tmp_path):
    (path := tmp_path / "best").write_text("kept")
    with pytest.raises(lt.LazyTensorError, match="in a branch that may not run"):
        lt.jit(lambda x: print(change(path)) if x > 1 else None)(0.5)
    assert path.read_text() == "kept"


def edits_a_matrix(b):
    matrix = scipy.sparse.eye(3).tolil()
    before = gmres(matrix, b)[0]
    matrix[0, 0] = 2.0
    return before


def edits_an_operators_array(b, by=lambda b: 1.0):
    matrix = np.eye(3)
    operator = LinearOperator((3, 3), matrix.dot, dtype=float)
    before = gmres(operator, b)[0]
    matrix += by(b)
    return before, gmres(operator, b)[0]


def edits_a_partials_array(b):
    matrix = np.eye(3)
    before = scipy.optimize.broyden1(functools.partial(np.subtract, matrix[0]), b)
    matrix *= 2
    return before


def edits_a_distributions_array(b):
    normal = scipy.stats.norm(mean := np.zeros(3))
    mean += b
    return normal.pdf(b)


def test_a_table_is_not_changed_after_it_is_written(tmp_path):
    def f(x):
        table = pd.DataFrame({"a": [1.0, 2.0]})
        table.to_csv(tmp_path / "raw.csv")
        table["a"] *= 2

    with pytest.raises(lt.LazyTensorError, match="Change a copy"):
        lt.jit(f)(1.0)


@pytest.mark.parametrize(
    "f",
    [
        edits_a_matrix,
        edits_a_partials_array,
        edits_a_distributions_array,
        edits_an_operators_array,
        lambda b: edits_an_operators_array(b, np.sum),
    ],
)
def test_an_object_that_a_host_call_has_is_not_changed_afterwards(f):
    with pytest.raises(lt.LazyTensorError, match="Make a new one"):
        lt.jit(f)(np.ones(3))


def test_it_may_be_changed_before_and_read_afterwards(agrees):
    def f(b):
        matrix = scipy.sparse.csr_array(([1.0, 2.0, 3.0, 4.0], [1, 0, 1, 2], [0, 2, 3, 4]))
        matrix[0, 0] = 5.0
        return gmres(matrix, b)[0], abs(matrix).max(), gmres(matrix, 2 * b)[0]

    agrees(f, (np.ones(3),), (np.arange(3.0),))


def test_a_host_call_gets_a_set_and_a_deque_as_they_are_then():
    def f(x):
        seen, recent = {1}, collections.deque([1])
        pickle.dump((seen, recent), file)
        seen.add(2), recent.append(2)

    file = io.BytesIO()
    lt.jit(f)(1.0)
    assert pickle.loads(file.getvalue()) == ({1}, collections.deque([1]))


def test_an_outer_iterator_sees_a_write_to_its_array():
    @lt.jit
    def f(x):
        table[:] += x
        return next(rows).sum()

    rows = iter(table := np.zeros((5, 2)))
    assert [f(1.0), f(1.0), f(1.0)] == [2, 4, 6]
