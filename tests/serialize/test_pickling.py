"""Programs, functions and Tensors travel to other processes, which each trace and compile them once."""

import copy
import os
import pickle
import subprocess
import sys
import types

import cloudpickle
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lazytensor as lt
from tests.serialize.samples import Layer, every_kind, with_custom_op
from tests.serialize.test_format import check_every_kind

X = np.array([0.5, 1.0, 2.0])

either_pickler = pytest.mark.parametrize("module", [pickle, cloudpickle], ids=["pickle", "cloudpickle"])


def cubed(a):
    return a**3


cube = lt.custom_op("cube", "a * a * a", cubed)


class Scaler:
    traces = 0

    def __init__(self, factor):
        self.factor = factor

    @lt.jit
    def apply(self, x):
        Scaler.traces += 1
        return x * self.factor


@pytest.fixture
def on_numpy(monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "numpy")


@either_pickler
def test_every_kind_of_node(module, on_numpy):
    check_every_kind(pickle.loads(module.dumps(every_kind())))


@either_pickler
def test_functions_tensors_and_classes(module, on_numpy):
    def sent(value):
        return pickle.loads(module.dumps(value))

    assert_allclose(sent(lt.vmap(lt.grad(np.sin)))(X), np.cos(X))
    assert_allclose(sent(lt.hessian(cubed))(2.0), 12)
    assert_array_equal(sent(Scaler(3).apply)(X), 3 * X)
    assert_array_equal(sent(lt.asarray(X) + 1).numpy(), X + 1)
    assert_array_equal([sent(lt.jit(cube))(X), sent(lt.jit(cube).program(X))(X)], [X**3] * 2)
    custom = sent(with_custom_op())
    assert_allclose(lt.grad(lambda b: custom(X, b).sum())(1.0), np.exp(X).sum())
    assert type(sent(lt.jit(lambda layer: layer).program(Layer(X, X)))(Layer(X, X))) is Layer


@either_pickler
def test_a_pickle_holds_no_machine_code_and_is_built_once(module):
    function = lt.jit(np.tanh)
    for original in (function, function.program(X)):
        before = module.dumps(original)
        original(X)
        assert module.dumps(original) == before and len(before) < 2000
    assert pickle.loads(before) is pickle.loads(before)


class Model:
    traces = 0

    def __init__(self, weights):
        self.weights, self.predict = weights, lt.jit(self.forward)

    def forward(self, x):
        Model.traces += 1
        return x * self.weights


def cloned(value):
    return pickle.loads(cloudpickle.dumps(value))


@pytest.mark.parametrize(
    ("kind", "clone"), [(np.array, copy.deepcopy), (np.array, cloned), (lt.asarray, cloned)]
)
def test_copies_share_a_trace_until_one_is_changed(kind, clone, on_numpy):
    original = Model(kind(np.ones(3)))
    lender, written, rebound, kept = (clone(original) for _ in range(4))
    lender.predict(X)
    traces = Model.traces
    assert_array_equal([written.predict(X), kept.predict(X), clone(original).predict(X)], [X] * 3)
    assert Model.traces == traces
    written.weights[...] = 2
    rebound.weights = kind(X)
    assert_array_equal([written.predict(X), rebound.predict(X), lender.predict(X)], [2 * X, X * X, X])
    lender.weights[...] = 5
    assert_array_equal([kept.predict(X), lender.predict(X), clone(original).predict(X)], [X, 5 * X, X])


def test_gradients_reach_a_copy_of_its_own_tensors(on_numpy):
    models = [cloned(Model(lt.asarray(X))) for _ in range(2)]
    for model in models:
        model.predict(X)
        for function in (model.predict, model.predict.program(X)):
            assert_array_equal(lt.gradients(function(lt.asarray(X)).sum(), model.weights).numpy(), X)


def test_a_method_is_traced_once_for_equal_instances(on_numpy):
    sent, traces = pickle.dumps(Scaler(3).apply), Scaler.traces
    assert_array_equal([pickle.loads(sent)(X[:2]) for _ in range(3)], [3 * X[:2]] * 3)
    assert Scaler.traces == traces + 1


def test_a_changed_capture_is_another_function(on_numpy):
    weights, rng = X.copy(), lt.random.default_rng(0)
    function = lt.jit(lambda x: x * weights)
    first = pickle.loads(cloudpickle.dumps(function))
    weights += 1
    assert_array_equal([first(X), pickle.loads(cloudpickle.dumps(function))(X)], [X * X, X * (X + 1)])
    noisy = cloudpickle.dumps(lt.jit(lambda x: x + rng.normal()))
    assert_array_equal(pickle.loads(noisy)(X), pickle.loads(noisy)(X))


@pytest.mark.parametrize("edit", ["define", "defaults", "method"])
def test_a_name_that_has_a_new_meaning_is_traced_again(edit, on_numpy, monkeypatch):
    monkeypatch.setitem(sys.modules, "edited", module := types.ModuleType("edited"))
    source = "def f(x, k=2): return x * k\nclass A:\n    def __call__(self, x): return x * 2"
    exec(source, vars(module))

    def result():
        return cloned(lt.jit(module.A() if edit == "method" else module.f))(X)

    assert_array_equal(result(), 2 * X)
    if edit == "define":
        exec(source.replace("x * k", "x * 3"), vars(module))
    elif edit == "defaults":
        module.f.__defaults__ = (3,)
    else:
        module.A.__call__ = lambda self, x: x * 3
    assert_array_equal(result(), 3 * X)


UP, DOWN = object(), object()


def signed(x, way):
    return x if way is UP else -x


def test_static_arguments_that_pickle_alike_stay_apart(on_numpy):
    function = cloned(lt.jit(signed, static_argnames="way"))
    assert_array_equal([function(X, UP), function(X, DOWN)], [X, -X])


class Forgetful(Scaler):
    def __getstate__(self):
        return {"factor": 1}


def test_state_that_is_not_pickled_still_counts(on_numpy):
    methods = [cloned(Forgetful(0).apply) for _ in range(2)]
    methods[1].__wrapped__.__self__.factor = 2
    assert_array_equal([method(X) for method in methods], [X, 2 * X])


def test_a_received_method_leaves_other_instances_alone(on_numpy):
    local = Scaler(7)
    local.apply(X)
    cloned(Scaler(8).apply)
    traces = Scaler.traces
    assert_array_equal(local.apply(X), 7 * X)
    assert Scaler.traces == traces


def test_a_copy_does_not_see_writes_to_the_memory_of_another(on_numpy):
    models, memory = [cloned(Model(None)) for _ in range(2)], np.ones((2, 3))
    for model, row in zip(models, memory, strict=True):
        model.weights = lt.asarray(row, copy=False)
        model.predict(X)
    memory[0] = 5
    assert_array_equal([model.predict(X) for model in models], [5 * X, X])


WORKERS = """
import collections, functools, multiprocessing, os, sys
import numpy as np
import lazytensor as lt
from lazytensor import backends, settings

@lt.jit
def power(x, n=3):
    backends.traces = getattr(backends, "traces", 0) + (n == 3)
    return x * power(x, n - 1) if n else lt.constant(1.0)

def task(function, x):
    if not hasattr(backends, "schedules"):
        prepare, backends.schedules = backends.prepare, []
        backends.prepare = lambda *args: backends.schedules.append(1) or prepare(*args)
        backends.traces = 0
    from lazytensor.backends import plan_cache
    plan_cache.forget()  # so that only the unpickled object itself can save the work
    return function(x), backends.traces, len(backends.schedules), settings.num_threads()

def check(run, threads):
    rows = [np.full(3, float(n)) for n in range(6)]
    slope, program = lt.vmap(lt.grad(power)), power.program(rows[0])
    for count, (function, right) in enumerate([(power, 3), (slope, 2), (program, 3)], 1):
        for x, (y, traces, schedules, most) in zip(rows, run(functools.partial(task, function), rows)):
            assert np.array_equal(y, x**3 if right == 3 else 3 * x**2)
            assert traces <= min(count, 2) and 1 <= schedules <= count, (traces, schedules)
            assert most == threads, most

if __name__ == "__main__":
    way = sys.argv[1]
    if way == "joblib":
        import joblib
        parallel = joblib.Parallel(2)
        check(lambda f, rows: parallel(joblib.delayed(f)(x) for x in rows), max(joblib.cpu_count() // 2, 1))
    elif way == "dask":
        import dask.array, distributed
        local = {"host": "127.0.0.1", "dashboard_address": None}
        with distributed.Client(n_workers=1, threads_per_worker=1, **local) as client:
            check(lambda f, rows: client.gather(client.map(f, rows)), 1)
            blocks = dask.array.arange(7.0, chunks=3)
            assert np.array_equal(blocks.map_blocks(power).compute(), np.arange(7.0) ** 3)
    else:
        with multiprocessing.get_context(way).Pool(2, lt.set_num_threads, (1,)) as pool:
            check(functools.partial(pool.map, chunksize=1), 1)
"""


@pytest.mark.parametrize(
    "way", ["fork", *[pytest.param(w, marks=pytest.mark.slow) for w in ("spawn", "joblib", "dask")]]
)
def test_workers_build_once_and_keep_to_their_share(way, tmp_path):
    (tmp_path / "workers.py").write_text(WORKERS)
    environment = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    environment["PYTHONPATH"] = os.path.dirname(lt.__path__[0])
    command = [sys.executable, tmp_path / "workers.py", way]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-4000:]
