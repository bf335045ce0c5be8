import copy
import gc
import math
import pickle
import sys
import tracemalloc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lazytensor as lt
from lazytensor.backends import c_plan


@pytest.fixture
def prepared(monkeypatch):
    """The graphs that have been sent to be optimised and scheduled."""
    graphs, optimize = [], c_plan.optimize
    monkeypatch.setattr(c_plan, "optimize", lambda graph, run: graphs.append(graph) or optimize(graph, run))
    return graphs


def test_operations_only_record_until_a_value_is_asked_for(prepared):
    data = np.linspace(-1, 1, 7)
    y = lt.tanh(lt.asarray(data) * 2 + 1)
    assert (y.shape, y.dtype, y.ndim, y.size, y.device) == ((7,), np.float64, 1, 7, "cpu")
    assert not prepared
    a, nested = lt.evaluate(y, {"mean": y.mean(), "label": "kept"})
    assert len(prepared) == 1
    assert_allclose(a, np.tanh(data * 2 + 1))
    assert type(nested["mean"]) is np.float64
    assert nested == {"mean": pytest.approx(a.mean()), "label": "kept"}
    assert_array_equal(np.asarray(y), a)
    assert len(prepared) == 1


def test_python_conversions():
    x = lt.asarray([1.5, 2.5])
    total = x.sum()
    assert (float(total), int(total), bool(total), total.item(), complex(total)) == (4.0, 4, True, 4.0, 4)
    assert math.sqrt(total) == 2
    assert x.tolist() == [1.5, 2.5]
    assert "abc"[lt.asarray(1)] == "b"
    assert (f"{total:.2f}", str(x), repr(x)) == ("4.00", "[1.5 2.5]", "Tensor([1.5, 2.5], dtype=float64)")
    with pytest.raises(ValueError, match="ambiguous"):
        bool(x)
    with pytest.raises(TypeError, match="integer scalar"):
        range(total)


def test_asarray_takes_a_snapshot_unless_told_to_share():
    data = np.zeros(3)
    snapshot, shared, operand = lt.asarray(data) + 1, lt.asarray(data, copy=False) + 1, lt.ones(3) + data
    data[:] = 5
    assert [t.tolist() for t in (snapshot, shared, operand)] == [[1] * 3, [6] * 3, [1] * 3]
    for impossible in ({"obj": [1.0]}, {"obj": data, "dtype": np.float32}):
        with pytest.raises(ValueError, match="copy=False"):
            lt.asarray(impossible.pop("obj"), copy=False, **impossible)


def test_asarray_accepts_nested_lists_of_tensors():
    x = lt.asarray(np.float32([1, 2]))
    assert_array_equal(lt.asarray([[x[1], 3], x]).numpy(), np.array([[2.0, 3], [1, 2]]), strict=True)
    assert lt.asarray([x, x], dtype=lt.int8).dtype == np.int8
    assert lt.asarray(x) is x
    with pytest.raises(ValueError, match=r"ragged.*\(2,\).*\(\)"):
        lt.asarray([x, 1.0])
    endless = []
    endless += [endless, endless]
    with pytest.raises(ValueError, match="contains itself"):
        lt.asarray(endless)


@pytest.mark.parametrize(
    ("value", "error", "advice"),
    [
        (np.zeros(2, np.float16), TypeError, "float32"),
        (np.ma.masked_array([1.0], [True]), TypeError, "filled"),
        ([np.ma.masked_array([1.0], [True])], TypeError, "filled"),
        ("text", TypeError, "str"),
        ([1, None], TypeError, "list"),
        (2**70, OverflowError, "float"),
    ],
)
@pytest.mark.parametrize("make", [lt.asarray, lt.constant])
def test_what_is_no_array_of_numbers_is_refused(make, value, error, advice):
    with pytest.raises(error, match=advice):
        make(value)


@pytest.mark.parametrize("size", [3, 1 << 17])
def test_results_are_fresh_and_writable(size):
    data = np.ones(size)
    x = lt.asarray(data, copy=False)
    y = x + 1
    arrays = [*lt.evaluate(y, y, x), y.numpy(), np.asarray(y), x.numpy(), (x + 1).numpy(), data]
    for position, array in enumerate(arrays):
        assert array.flags.writeable and array.flags.c_contiguous
        assert not any(np.shares_memory(array, other) for other in arrays[:position])
    arrays[0][:] = arrays[3][:] = data[:] = 0
    assert_array_equal(y.numpy(), np.full(size, 2.0))


@pytest.mark.parametrize("read", [lambda t: t.numpy(), np.asarray, lt.evaluate, lambda t: t.tolist()])
def test_evaluation_drops_history(read):
    data = np.ones(4)
    alive = weakref.ref(data)
    y = lt.asarray(data, copy=False) * 3.0
    del data
    assert alive() is not None
    read(y)
    assert alive() is None
    assert y.tolist() == [3] * 4


@pytest.mark.parametrize(
    ("read", "is_method"),
    [
        (lambda x: (x + x).numpy(), True),
        (lambda x: np.asarray(x + x), True),
        (lambda x: lt.evaluate(x + x), False),
    ],
)
def test_a_temporary_keeps_no_copy_of_its_value(read, is_method, monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "numpy")
    x = lt.asarray(np.ones(1 << 18))
    tracemalloc.start()
    read(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    # From 3.14 a variable only lends its reference to a call, so a method cannot tell it from a temporary.
    copies = 2 if is_method and sys.version_info >= (3, 14) else 1
    assert peak < (copies + 0.5) * x.nbytes


@pytest.mark.parametrize(
    "read", [lambda ys: ys[0].numpy(), np.array, lambda ys: np.asarray(*ys), lambda ys: lt.evaluate(*ys)]
)
def test_a_result_of_shared_memory_that_only_a_container_holds_is_kept(read):
    data = np.ones(1 << 18)
    shared = lt.asarray(data, copy=False)
    results = (shared + shared,)
    read(results)
    data[:] = 5
    assert_array_equal(results[0].numpy(), 2)


def test_new_data_and_scalars_reuse_a_known_structure(prepared):
    table = lt.constant(np.arange(1000.0))
    for step in range(4):
        data = np.full(1000, float(step))
        got = (lt.asarray(data) * (step / 7) - step + table).numpy()
        assert_array_equal(got, data * (step / 7) - step + np.arange(1000.0))
    assert len(prepared) == 1


def test_structures_that_differ_only_slightly_are_kept_apart():
    a, b = lt.asarray([1.0, 2.0]), lt.asarray([5.0, 9.0])
    assert [(a - b).tolist(), (a - a).tolist(), (b - a).tolist()] == [[-4, -7], [0, 0], [4, 7]]
    assert (a / lt.constant(0.0)).tolist() == [np.inf] * 2
    assert (a / lt.constant(-0.0)).tolist() == [-np.inf] * 2


def test_auto_decides_by_size_alone(monkeypatch, prepared):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "auto")
    for _ in range(3):
        assert float((lt.asarray(np.ones(100)) * 2).sum()) == 200
    assert not prepared
    column = lt.asarray(np.ones((400, 1)))
    assert float((column * column.T).sum()) == 160_000
    assert len(prepared) == 1


@pytest.mark.parametrize(("size", "steps", "limit"), [(4, 9000, 6 << 20), (1 << 17, 400, 100 << 20)])
@pytest.mark.slow
def test_an_accumulator_that_is_never_read_stays_small(monkeypatch, size, steps, limit):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "numpy" if size > 4 else "auto")
    total, held = lt.zeros(size), 0
    tracemalloc.start()
    for _ in range(steps):
        total = total + lt.asarray(np.ones(size))
        held = max(held, tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held < limit
    assert_array_equal(total.numpy(), np.full(size, steps))


@pytest.mark.slow
def test_memory_is_flat_over_many_shapes(monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "numpy")
    jitted, x = lt.jit(lambda a: a + 1), lt.placeholder("n")
    program = lt.compile([x], x + 1)

    def objects_after(sizes):
        for size in sizes:
            data = np.ones(size)
            assert jitted(data).size == program(data).size == (lt.asarray(data) + 1).numpy().size == size
        gc.collect()
        return len(gc.get_objects())

    with pytest.warns(UserWarning, match="shape"):
        before = objects_after(range(1, 200))
    assert objects_after(range(200, 1200)) < before + 500


def test_dlpack_shares_in_both_directions():
    class Foreign:
        def __init__(self, array):
            self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    data = np.arange(4.0)
    shared, copied = lt.from_dlpack(Foreign(data)), lt.from_dlpack(Foreign(data), copy=True)
    assert lt.asarray(Foreign(data)).tolist() == [0, 1, 2, 3]
    data[0] = 9
    assert (shared.tolist()[0], copied.tolist()[0]) == (9, 0)
    # Before 2.3, NumPy may make read-only whatever it takes, and a read-only Tensor is lent only on request.
    may_copy = None if np.from_dlpack(data).flags.writeable else False
    assert np.shares_memory(np.from_dlpack(shared, copy=may_copy), data)
    assert_array_equal(np.from_dlpack(shared + 1), data + 1)
    old_style = Foreign(data)
    old_style.__array__ = lambda dtype=None: data.copy()
    assert np.shares_memory(np.from_dlpack(lt.asarray(old_style, copy=False), copy=may_copy), data)
    fixed = lt.constant([1.0])
    assert not np.shares_memory(np.from_dlpack(fixed), np.from_dlpack(fixed))


def test_tensors_pickle_and_copy():
    x = lt.asarray(np.int8([1, 2]))
    for twin in (pickle.loads(pickle.dumps(x)), copy.copy(x), copy.deepcopy(x)):
        assert_array_equal(twin.numpy(), x.numpy(), strict=True)


def test_the_cpu_is_the_only_device():
    x = lt.asarray(1.0, device="cpu")
    assert x.to_device("cpu") is x
    with pytest.raises(ValueError, match="'tpu'"):
        x.to_device("tpu")


def test_a_pickled_python_float_stays_weak():
    half = lt.jit(lambda x, rate: rate / 2)(lt.asarray([1.0]), 0.5)
    assert (lt.ones(2, lt.float32) * pickle.loads(pickle.dumps(half))).dtype == np.float32
