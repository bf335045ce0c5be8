"""The user's code and state behind a decorator, an optimizer or one of SciPy's functions."""

import ctypes
import functools
import os
import queue
import sys
import threading
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import integrate, interpolate, optimize, sparse
from scipy.cluster.hierarchy import DisjointSet
from scipy.linalg import blas

import lazytensor as lt

X = np.array([1.0, 2.0, 4.0])
STORIES, REFUSED = [], []
story, refused = STORIES.append, REFUSED.append


class Model:
    def __init__(self):
        self.scale, self.calls, self.rng = 1.0, 0, np.random.default_rng(0)

    @np.errstate(divide="ignore")
    def quiet(self, x):
        self.calls += 1
        return np.log(x) * self.scale

    @functools.singledispatchmethod
    def dispatched(self, x):
        return -x

    @dispatched.register
    def _(self, x: np.ndarray):
        self.calls += 1
        return x * self.scale

    @property
    @functools.cache  # noqa: B019
    def weights(self):
        return self.rng.normal(size=3)

    def __call__(self, count):
        return self.scale


@story
def decorated_methods(jit):
    model, found = Model(), []
    functions = jit(model.quiet), jit(lambda x: model.dispatched(x)), jit(lambda x: model.weights * x)
    for model.scale in (1.0, 2.0, 3.0):
        found.append([f(X) for f in functions])
    return found, model.calls


@story
def rates_that_an_optimizer_holds(jit):
    model, rate, found = Model(), np.array(1.0), []
    optimizer = lt.optim.chain(lt.optim.sgd(model), lt.optim.sgd(rate))
    f, state = jit(lambda g, state: optimizer.update(g, state)[0]), optimizer.init(X)
    for model.scale in (1.0, 2.0, 3.0):
        found.append(f(X, state))
        rate *= 0.25
    return found


@story
def a_librarys_method_changes_its_attribute(jit):
    def f(x):
        groups.merge(0, 1)
        return x * groups.n_subsets

    groups = DisjointSet(range(5))
    return jit(f)(X)


@story
def a_host_call_changes_what_a_later_call_reads(jit):
    def f(y):
        curve.set_yi(y)
        return curve(1.5)

    curve, f = interpolate.BarycentricInterpolator(X, X), jit(f)
    return [f(X**power) for power in (1, 2, 3)]


@story
def a_right_hand_side_writes_to_its_state(jit):
    def slope(t, u):
        u[0] = 1.0
        return np.roll(u, 1) - u

    return jit(lambda y: integrate.solve_ivp(slope, (0, 1), y, t_eval=[1.0]).y)(X * 0)


@story
def writes_to_shared_memory(jit):
    def f(x):
        np.frombuffer(shared)[:] += x

    shared, f = (ctypes.c_double * 3)(), jit(f)
    f(X), f(X)
    return list(shared)


@pytest.mark.parametrize("scenario", STORIES)
def test_as_in_python(scenario, same_story):
    same_story(scenario)


def test_an_exit_happens_only_on_its_path():
    f = lt.jit(lambda x: sys.exit("diverged") if np.isnan(x).any() else x)
    assert f(X).tolist() == X.tolist()
    with pytest.raises(SystemExit, match="diverged"):
        f(X * np.nan)


STATE, LOCK, WAITING = SimpleNamespace(total=0.0, log=[]), threading.Lock(), queue.Queue()


def logged(value, log):
    log.append(1)
    return value


@refused
def writes_to_a_compiled_callbacks_argument(x):
    return integrate.solve_ivp(lambda t, u, log: logged(-u, log), (0, 1), x, args=(STATE.log,)).y


@refused
def writes_to_a_host_callbacks_argument(x):
    return optimize.minimize(lambda u, log: logged(u @ u, log), x, args=(STATE.log,)).x


@refused
def writes_into_a_constant_sparse_matrix(x):
    matrix = sparse.csr_array(np.eye(3))
    matrix.data[:] = x
    return matrix @ x


@refused
def writes_into_a_constant_spline(x):
    spline = interpolate.CubicSpline(X, X)
    spline.c[-1] += x[0]
    return spline(x)


@refused
def writes_behind_an_interpolator(x):
    values = x * 1
    curve = interpolate.RegularGridInterpolator((X,), values)
    values += 1
    return curve([[1.5]])


@refused
def counts_the_products_of_a_solver(x):
    def product(v):
        STATE.total += 1
        return x * v

    return sparse.linalg.cg(sparse.linalg.LinearOperator((3, 3), product, dtype=float), X)[0]


@refused
def has_blas_overwrite_a_fortran_array(x):
    total = np.zeros((3, 3), order="F")
    blas.dgemm(1.0, np.diag(x), np.eye(3), 1.0, total + x[0], overwrite_c=True)


@refused
def takes_a_key_from_the_host(x):
    return x * {"a": 2.0}.get(os.getcwd(), 1.0)


@refused
def appends_to_bytes_in_a_branch(x):
    flags = bytearray()
    if x[0] > 0:
        flags.append(1)
    return len(flags)


@refused
def writes_under_a_lock(x):
    with LOCK:
        STATE.total += x[0]


@refused
def writes_through_nditer(x):
    for value in np.nditer(np.ones(3), op_flags=["readwrite"]):
        value *= x[0]


@refused
def takes_what_it_has_put(x):
    WAITING.put(x)
    return WAITING.get()


@pytest.mark.parametrize("function", REFUSED)
def test_what_would_go_wrong_raises(function):
    with pytest.raises(lt.LazyTensorError, match=r"test_wrapped_code\.py"):
        lt.jit(function)(X)
