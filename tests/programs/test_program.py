import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lazytensor as lt

RANDOM = np.random.default_rng(0)


@pytest.fixture(scope="module")
def step():
    x = lt.placeholder(("n", 4), lt.float64, name="x")
    w = lt.placeholder((4, 3), lt.float64, name="w")
    loss = lt.mean((x @ w) ** 2)
    return lt.compile([x, w], [loss, *lt.gradients(loss, [w])])


def test_a_named_size_is_free_at_each_call_by_position_or_name(step):
    w = RANDOM.normal(size=(4, 3))
    for rows in (5, 5, 2, 5):
        x = RANDOM.normal(size=(rows, 4))
        for result in (step(x, w), step(x, w=w), step(w=w, x=x)):
            assert type(result) is list and type(result[0]) is np.float64
            assert_allclose(result[0], np.mean((x @ w) ** 2))
            assert_allclose(result[1], 2 * x.T @ (x @ w) / (rows * 3))


def test_nested_inputs_and_outputs():
    params = {"w": lt.placeholder(2, name="w"), "b": lt.placeholder((), name="b")}
    x = lt.placeholder(2, name="x")
    program = lt.compile([params, x], {"y": (x * params["w"] + params["b"],), "x": x, "none": None})
    w, data = np.array([2.0, 3.0]), np.ones(2)
    calls = [program({"w": w, "b": 1.0}, data), program({"w": w, "b": 1.0}, data), program(x=data, w=w, b=1)]
    for result in calls:
        assert_array_equal(result["y"][0], [3, 4])
        assert result["none"] is None
        assert not np.shares_memory(result["x"], data)
    with pytest.raises(ValueError, match=r"nested as \{'w': \*\}, but should be \{'b': \*, 'w': \*\}"):
        program({"w": w}, data)


def test_numbers_and_lists_take_the_placeholders_dtype():
    x, k = lt.placeholder(2, lt.float32), lt.placeholder((), lt.int8)
    program = lt.compile([x, k], x * k)
    for scale in (2, 3):
        assert_array_equal(program([1, 2.5], scale), np.float32([1, 2.5]) * scale, strict=True)
        assert_array_equal(program(np.ones(2, np.float32), scale), np.float32([scale] * 2), strict=True)
    with pytest.raises(OverflowError):
        program(np.ones(2, np.float32), 300)
    with pytest.raises(TypeError, match="float64, but the program takes int8"):
        program(np.ones(2, np.float32), 1.5)


def test_lazy_data_in_a_program_is_read_afresh():
    data, x = np.ones(2), lt.placeholder(2)
    program = lt.compile([x], x + lt.asarray(data, copy=False))
    for value in (1, 2, 3):
        data[:] = value
        assert_array_equal(program(np.ones(2)), data + 1)


def test_on_tensors_a_program_records_and_can_be_differentiated():
    x = lt.placeholder("n")
    program = lt.compile([x], lt.mean(x * x))
    data = np.arange(4.0)
    assert float(program(lt.asarray(data))) == 3.5
    assert_array_equal(lt.grad(program)(data), data / 2)
    y = lt.placeholder("m")
    assert lt.compile([y], program(y + 1))(data) == 7.5


@pytest.mark.parametrize(
    ("args", "kwargs", "error", "message"),
    [
        ((np.ones((2, 4)),), {}, TypeError, r"takes \(x, w\), but got no 'w'"),
        ((np.ones((2, 4)),), {"v": 1}, TypeError, r"no 'w', and got \['v'\]"),
        ((1, 2, 3), {}, TypeError, "got 3 arguments"),
        ((np.ones((2, 4)),), {"x": 1}, TypeError, "two values for 'x'"),
        ((np.ones((2, 4)), np.ones((4, 3))), {"z": 1}, TypeError, "unexpected argument 'z'"),
        ((np.ones((2, 5)), np.ones((4, 3))), {}, ValueError, r"'x' has shape \(2, 5\).*\(n, 4\)"),
        ((np.ones(4), np.ones((4, 3))), {}, ValueError, r"'x' has shape \(4,\)"),
        (
            (np.ones((2, 4), np.float32), np.ones((4, 3))),
            {},
            TypeError,
            r"'x'.*float32.*astype\(np.float64\)",
        ),
        ((np.ma.ones((2, 4)), np.ones((4, 3))), {}, TypeError, "'x': masked"),
    ],
)
def test_a_wrong_call_names_the_line_and_the_argument(step, args, kwargs, error, message):
    step(np.ones((2, 4)), np.ones((4, 3)))
    with pytest.raises(error, match=r"test_program\.py:\d+: .*" + message):
        step(*args, **kwargs)


def test_a_named_size_must_agree_between_arguments():
    a, b = lt.placeholder("n", name="a"), lt.placeholder("n", name="b")
    with pytest.raises(ValueError, match=r"'b' has shape \(3,\).*n is 2 from 'a'"):
        lt.compile([a, b], a + b)(np.ones(2), np.ones(3))


def test_mistakes_in_defining_a_program():
    x, other = lt.placeholder(2, name="x"), lt.placeholder("n", name="other")
    with pytest.raises(lt.LazyTensorError, match=r"'other', made at test_program\.py:\d+"):
        lt.compile([x], other + 1)
    with pytest.raises(lt.LazyTensorError, match="named size 'n'"):
        lt.compile([x], lt.ones_like(other))
    for wrong in (x + 1, lt.asarray(1.0), np.ones(2)):
        with pytest.raises(TypeError, match=r"inputs\[0\].*takes placeholders"):
            lt.compile([wrong], x)
    with pytest.raises(ValueError, match="twice"):
        lt.compile([x, x], x)
    with pytest.raises(ValueError, match="named 'x'"):
        lt.compile([x, lt.placeholder(2, name="x")], x)
    for shape, error in (((None, 3), TypeError), ((-1, 3), ValueError), ((2.0,), TypeError)):
        with pytest.raises(error, match="give a name"):
            lt.placeholder(shape)
    with pytest.raises(ValueError, match="at most 64 axes"):
        lt.placeholder((1,) * 65)
    with pytest.raises(TypeError, match="the shape comes first"):
        lt.placeholder(lt.float32, (2, 3))


def test_a_placeholder_has_no_value():
    x = lt.placeholder("n", name="x")
    assert repr(x) == "Tensor(<no value yet 'x'>, shape=(n,), dtype=float64)"
    for ask in (np.asarray, lt.evaluate, bool, lambda t: float(t.sum()), lambda t: lt.ones_like(t).numpy()):
        with pytest.raises(lt.LazyTensorError, match=r"test_program\.py:\d+: .*lt\.compile"):
            ask(x)


def test_reports_use_the_last_calls_sizes():
    x = lt.placeholder(("n", 3), name="x")
    program = lt.compile([x], lt.exp(x) + 1)
    assert repr(program) == "Program(x: float64[n, 3]) -> float64[n, 3]"
    [kernel] = program.kernels
    assert "exp" in kernel.source
    assert "1024" in program.explain().replace(",", "")
    for rows in (777, 555, 777, 777):
        program(np.ones((rows, 3)))
        assert str(rows) in program.explain()
    assert "test_program.py" in program.profile(np.ones((777, 3)))
    assert ("n", 3) in dict(program.graph.dag.nodes(data="shape")).values()


def test_large_batches_share_their_kernels():
    x = lt.placeholder(("n", 8))
    program = lt.compile([x], (x * x).mean(axis=0))
    program(np.ones((5000, 8)))
    compiled = lt.cache.info().compiled
    for rows in (5001, 9999):
        assert_array_equal(program(np.full((rows, 8), 2.0)), np.full(8, 4.0))
    assert lt.cache.info().compiled == compiled
