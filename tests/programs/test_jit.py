import copy
import functools
import gc
import pickle
import threading
import warnings
import weakref
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lazytensor as lt
from lazytensor.programs import jit as jit_module

X = np.arange(1.0, 5.0)
Pair = namedtuple("Pair", "left right")


@dataclass
class State:
    position: np.ndarray
    speed: float

    @lt.jit
    def advanced(self):
        return State(self.position + self.speed, self.speed)


@lt.jit
def doubled(x):
    return x * 2


def test_numpy_calls_are_traced_once_for_each_type():
    def softmax(x):
        e = np.exp(x - x.max(axis=-1, keepdims=True))
        return e / e.sum(axis=-1, keepdims=True)

    jitted = lt.jit(softmax)
    for x in (X, X + 1, X.astype(np.float32), X[:3], X, X[::-1]):
        result = jitted(x)
        assert type(result) is np.ndarray and result.dtype == x.dtype
        assert_allclose(result, softmax(x), rtol=1e-6)
    assert jitted.trace_count == 3


def test_every_kind_of_input_is_read_rightly_after_a_warm_call(tmp_path):
    class Offers:
        def __array__(self, dtype=None, copy=None):
            return base

    base = np.arange(6.0).reshape(2, 3)
    unaligned = np.frombuffer(b"\0" + base.tobytes(), offset=1).reshape(2, 3)
    mapped = np.memmap(tmp_path / "data", np.float64, "w+", shape=(2, 3))
    mapped[:] = base
    layouts = [np.asfortranarray(base), base[::-1], np.broadcast_to(base[0], (2, 3)), base.astype(">f8")]
    for x in (*layouts, unaligned, mapped, Offers(), base.astype(np.int64)):
        doubled(base)
        for _ in range(2):
            result = doubled(x)
            assert type(result) is np.ndarray and result.flags.c_contiguous and result.flags.writeable
            assert_array_equal(result, np.asarray(x) * 2, strict=True)
    doubled(base)
    assert doubled(np.ma.masked_array(base, base > 4)).tolist() == [[0, 2, 4], [6, 8, None]]
    with pytest.raises(TypeError, match=r"'x'.*float16.*float32"):
        doubled(base.astype(np.float16))


def test_a_repeated_call_builds_no_key(monkeypatch):
    table = lt.asarray(X)
    calls = [
        (lt.jit(lambda a, b: a + b), (X, X), X + X),
        (lt.jit(lambda a, rate, n: a * rate + n + table), (X, 0.5, 3), X * 1.5 + 3),
        (lt.jit(lambda p: p["a"] * p["b"][0]), ({"a": X, "b": [np.float32(2)]},), X * 2),
    ]
    for function, args, _ in calls:
        function(*args)
    monkeypatch.setattr(jit_module, "CallArguments", None)
    for function, args, expected in calls:
        assert_array_equal(function(*args), expected)


def test_nested_arguments_and_results():
    @lt.jit
    def swap(pair, *, extra):
        return {"pair": Pair(pair.right, pair.left), "rest": [extra["k"].sum(), None, "text", 3, np.ones(1)]}

    for _ in range(2):
        result = swap(Pair(X, X * 2), extra={"k": X})
        assert type(result["pair"]) is Pair
        assert_array_equal(result["pair"], [X * 2, X])
        assert not np.shares_memory(result["pair"].right, X)
        assert result["rest"] == [10.0, None, "text", 3, 1.0]
        result["rest"][4][0] = 7
    assert [lt.jit(lambda x: None)(X), lt.jit(lambda: 2.5)(), lt.jit(lambda x: ())(X)] == [None, 2.5, ()]


def test_a_function_sees_a_dict_in_the_callers_order():
    first = lt.jit(lambda values: next(iter(values.values())))
    assert [first({"b": 1.0, "a": 2.0}), first({"a": 2.0, "b": 1.0})] == [1, 2]


def test_floats_are_weak_run_time_values():
    step = lt.jit(lambda w, rate: w - (rate / 2) * w)
    w = X.astype(np.float32)
    step(w, 0.1)
    compiled = lt.cache.info().compiled
    for rate in (0.2, 0.3, -0.0):
        assert_array_equal(step(w, rate), w - (rate / 2) * w, strict=True)
    assert (step.trace_count, lt.cache.info().compiled) == (1, compiled)
    for rate in (np.float64(0.2), np.float64(0.3), 0.4):
        assert_array_equal(step(w, rate), w - (rate / 2) * w, strict=True)
    assert step.trace_count == 2


def test_ints_bools_strings_and_none_are_static_by_type_and_value():
    describe = lt.jit(lambda x, option: repr(option))
    options = [1, True, 2, "1", np.str_("1"), None, np.float32, 1, True]
    assert [describe(X, option) for option in options] == list(map(repr, options))
    assert describe.trace_count == 7


@pytest.mark.parametrize(
    "marked", [{"static_argnums": 1}, {"static_argnums": (-1,)}, {"static_argnames": "option"}]
)
def test_marked_arguments_are_static_by_position_or_name(marked):
    describe = lt.jit(lambda x, option: repr(option), **marked)
    for option in (0.0, -0.0, (1,), (1.0,), (True,), frozenset([1]), frozenset([1.0]), 0.0):
        assert describe(X, option) == describe(X, option) == describe(X, option=option) == repr(option)
    with pytest.raises(TypeError, match="'option' must be hashable"):
        describe(X, [1])


def test_mistakes_in_making_and_calling():
    with pytest.raises(ValueError, match=r"'scael'.*\['x', 'scale'\]"):
        lt.jit(lambda x, scale: x, static_argnames="scael")
    with pytest.raises(ValueError, match="static_argnums has 2"):
        lt.jit(lambda x, scale: x, static_argnums=2)
    with pytest.raises(TypeError, match="function itself"):
        lt.jit(X)
    with pytest.raises(lt.LazyTensorError, match="a generator cannot outlive"):
        lt.jit(lambda x: (x, (row for row in x)))(X)
    with pytest.raises(TypeError, match="missing 1 required"):
        doubled()


def test_methods_see_each_instance_and_do_not_keep_it():
    class Model:
        def __init__(self, scale):
            self.scale = scale

        @lt.jit
        def apply(self, x, shift=0):
            return x * self.scale + shift

    two = Model(2)
    two.apply(X)
    three = copy.copy(two)
    three.scale = 3
    for model in (two, three, three, two):
        assert_array_equal(model.apply(X), X * model.scale)
    assert_array_equal(three.apply.program(X, 1)(X, 1), X * 3 + 1)
    alive = weakref.ref(three)
    del three
    gc.collect()
    assert alive() is None
    assert_array_equal(State(X, 0.5).advanced().advanced().position, X + 1)


def test_on_tensors_the_results_are_tensors_and_inside_a_trace_it_is_inlined():
    jitted = lt.jit(lambda x, k: x * k)
    x = lt.asarray(X)
    y = jitted(jitted(x, X), X)
    assert isinstance(y, lt.Tensor) and jitted.trace_count == 1
    assert_array_equal(lt.gradients(y.sum(), [x])[0], X * X)
    doubled(X)

    @lt.jit
    def outer(a):
        return lt.jit(lambda b: a + b)(doubled(X))

    assert_array_equal(outer(X), X * 3)


def test_a_program_names_its_inputs_after_the_parameters():
    affine = lt.jit(lambda params, x, power: (x * params["w"]) ** power)
    program = affine.program({"w": X}, X, 2)
    assert repr(program) == "Program(params['w']: float64[4], x: float64[4]) -> float64[4]"
    assert len(program.kernels) == 1
    for result in (program({"w": X}, X, 2), program({"w": X}, X), program(x=X, params={"w": X})):
        assert_array_equal(result, X**4)
    with pytest.raises(ValueError, match="traced for 2, not 3"):
        program({"w": X}, X, 3)
    assert_array_equal(doubled.program(lt.placeholder("n"))(X[:3]), X[:3] * 2)


@pytest.mark.parametrize(
    ("function", "fix"),
    [
        (lambda x: {x.argmax(): 1.0}, "in an array"),
        (lambda x: [x] * x.argmax(), "pass a Python int"),
        (lambda x: x.numpy(), "return it"),
        (eval("lambda x: x if x[0] > 0 else -x"), "in a file"),
    ],
)
def test_asking_for_a_traced_value_names_the_line_and_the_fix(function, fix):
    with pytest.raises(lt.LazyTensorError, match=rf":\d+: .*argument 'x'.*{fix}"):
        lt.jit(function)(X)
    assert type(doubled(X)) is np.ndarray


def test_a_library_that_asks_for_a_value_is_named_after_the_users_line():
    library = {"np": np}
    exec(compile("def total(x): return np.asarray(x).sum()", "/site-packages/other.py", "exec"), library)
    with pytest.raises(lt.LazyTensorError, match=r"test_jit\.py:\d+, through .*other\.py:1: np\.asarray"):
        lt.jit(lambda x: library["total"](x))(X)


def test_repeated_retracing_warns_once_with_the_cause(monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "numpy")
    shift = lt.jit(lambda x, step: x + step)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for step in [0, 1, 2] * 20:
            shift(X, step)
        assert not caught
        for step in range(40):
            assert_array_equal(shift(X, step), X + step)
    [warning] = caught
    assert "'step'" in str(warning.message) and "np.int64" in str(warning.message)
    assert warning.filename == __file__


def test_tracing_is_per_thread():
    inside, done = threading.Event(), threading.Event()

    @functools.cache  # so that it runs while tracing
    def wait():
        inside.set()
        assert done.wait(60)

    def waits(x):
        wait()
        return x + 1

    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(lt.jit(waits), X)
        assert inside.wait(60)
        try:
            assert type(doubled(X)) is np.ndarray
        finally:
            done.set()
        assert_array_equal(future.result(), X + 1)


def test_threads_race_to_trace_compile_and_call():
    function, start = lt.jit(lambda x, k: (x * k + 0.125).sum()), threading.Barrier(6)

    def work(number):
        start.wait()
        x = np.full(3 + number % 2, float(number))
        return all(function(x, float(k)) == (x * k + 0.125).sum() for k in range(200))

    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(work, range(6)))


def test_a_jitted_function_keeps_its_name_and_pickles():
    assert doubled.__name__ == "doubled"
    assert copy.deepcopy(doubled) is doubled
    assert_array_equal(pickle.loads(pickle.dumps(lt.jit(np.negative)))(X), -X)
    assert pickle.loads(pickle.dumps(lt.grad(lt.jit(np.negative))))(2.0) == -1
