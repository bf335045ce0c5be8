"""Programs, functions and Tensors travel to other processes, which schedule and compile them once."""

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
    def __init__(self, factor):
        self.factor = factor

    @lt.jit
    def apply(self, x):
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
def test_a_pickle_holds_no_machine_code(module):
    function = lt.jit(np.tanh)
    for original in (function, function.program(X)):
        before = module.dumps(original)
        original(X)
        assert module.dumps(original) == before and len(before) < 2000


class Model:
    def __init__(self, weights):
        self.weights, self.predict = weights, lt.jit(self.forward)

    def forward(self, x):
        return x * self.weights


def cloned(value):
    return pickle.loads(cloudpickle.dumps(value))


@pytest.mark.parametrize(
    ("kind", "clone"), [(np.array, copy.deepcopy), (np.array, cloned), (lt.asarray, cloned)]
)
def test_each_copy_has_its_own_arrays(kind, clone, on_numpy):
    original = Model(kind(np.ones(3)))
    first, written, rebound, kept = (clone(original) for _ in range(4))
    assert_array_equal([first.predict(X), written.predict(X), kept.predict(X)], [X] * 3)
    written.weights[...] = 2
    rebound.weights = kind(X)
    assert_array_equal([written.predict(X), rebound.predict(X), first.predict(X)], [2 * X, X * X, X])
    first.weights[...] = 5
    assert_array_equal([kept.predict(X), first.predict(X), clone(original).predict(X)], [X, 5 * X, X])


def test_gradients_reach_a_copy_of_its_own_tensors(on_numpy):
    models = [cloned(Model(lt.asarray(X))) for _ in range(2)]
    for model in models:
        model.predict(X)
        for function in (model.predict, model.predict.program(X)):
            assert_array_equal(lt.gradients(function(lt.asarray(X)).sum(), model.weights).numpy(), X)


@lt.jit
def halved(x):
    return x / 2


@pytest.mark.parametrize("protocol", [2, 5])
@either_pickler
def test_a_decorated_function_goes_by_name(module, protocol):
    for function in (halved, Scaler.apply):
        assert pickle.loads(module.dumps(function, protocol)) is function


SCRIPT = """
@lt.jit
def power(x, n=3):
    return x * power(x, n - 1) if n else 1.0

@lt.custom_vjp
def steep(x):
    return 2 * x

steep.defvjp(lambda x: (steep(x), None), lambda _, slope: (7 * slope,))
"""


@pytest.mark.parametrize("protocol", [2, 5])
def test_from_a_script_cloudpickle_sends_it_by_value(protocol, on_numpy, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "__main__", main := types.ModuleType("__main__"))
        main.lt = lt
        exec(SCRIPT, vars(main))
        functions = main.power, main.steep
        assert pickle.loads(pickle.dumps(functions, protocol)) == functions
        sent = cloudpickle.dumps(functions, protocol)
    power, steep = pickle.loads(sent)
    assert power.__wrapped__.__globals__["power"] is power is not main.power
    assert_array_equal([power(X), steep(X)], [X**3, 2 * X])
    assert lt.grad(steep)(1.0) == 7


def test_a_custom_op_that_cannot_be_traced_keeps_its_python(on_numpy):
    root = lt.custom_op("root", "cbrt(a)", lambda a: np.cbrt(np.asarray(a)))
    assert_allclose(cloned(lt.jit(root).program(X))(X), np.cbrt(X))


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


def test_a_copy_does_not_see_writes_to_the_memory_of_another(on_numpy):
    models, memory = [cloned(Model(None)) for _ in range(2)], np.ones((2, 3))
    for model, row in zip(models, memory, strict=True):
        model.weights = lt.asarray(row, copy=False)
        model.predict(X)
    memory[0] = 5
    assert_array_equal([model.predict(X) for model in models], [5 * X, X])


WORKERS = """
import collections, functools, multiprocessing, os, sys
import cloudpickle
import numpy as np
import lazytensor as lt
from lazytensor import settings

@lt.jit
def power(x, n=3):
    return x * power(x, n - 1) if n else lt.constant(1.0)

def task(function, x):
    from lazytensor.backends import c_plan
    if not hasattr(c_plan, "schedules"):
        planned, c_plan.schedules = c_plan.Planned, []
        c_plan.Planned = lambda *args: c_plan.schedules.append(1) or planned(*args)
    function(x)
    before = len(c_plan.schedules)
    again = cloudpickle.loads(cloudpickle.dumps(function))
    return again(x), len(c_plan.schedules) - before, settings.num_threads()

def check(run, threads):
    rows = [np.full(3, float(n)) for n in range(6)]
    slope, program = lt.vmap(lt.grad(power)), power.program(rows[0])
    for function, right in [(power, 3), (slope, 2), (program, 3)]:
        for x, (y, schedules, most) in zip(rows, run(functools.partial(task, function), rows)):
            assert np.array_equal(y, x**3 if right == 3 else 3 * x**2)
            assert schedules == 0, schedules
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
def test_workers_schedule_once_and_keep_to_their_share(way, tmp_path):
    (tmp_path / "workers.py").write_text(WORKERS)
    environment = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    environment["PYTHONPATH"] = os.path.dirname(lt.__path__[0])
    command = [sys.executable, tmp_path / "workers.py", way]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-4000:]
