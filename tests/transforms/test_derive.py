import math
import types

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lazytensor as lt

X = np.array([1.0, 2.0, 3.0])


def test_gradients_follow_identity():
    x = lt.asarray(X)
    twin, unrelated, square = x.copy(), lt.asarray(X), x * x
    y = (square * twin).sum()
    slopes = lt.gradients(y, {"x": x, "twin": twin, "square": square, "unrelated": unrelated})
    [got] = lt.evaluate(slopes)
    for name, expected in {"x": 3 * X**2, "twin": X**2, "square": X, "unrelated": 0 * X}.items():
        assert_array_equal(got[name], expected)
    assert_array_equal(lt.gradients(slopes["unrelated"].sum() + lt.gradients(y, x).sum(), x), 6 * X)


def test_each_call_binds_fresh_variables():
    x = lt.asarray(3.0)
    assert float(lt.grad(lambda a: a * x)(x)) == 3
    assert lt.jit(lambda b: lt.grad(lambda a: a * b)(b))(3.0) == 3
    assert lt.grad(lambda a, b: a * b * b, (0, 1))(x, x)[0].item() == 9


def test_nested_grad_over_a_closure():
    assert lt.grad(lambda x: x * lt.grad(lambda y: x + y)(1.0))(1.0) == 1
    assert lt.grad(lambda x: x * lt.grad(lambda y: x * y * y)(x))(2.0) == 24


def test_any_order():
    function = lt.sin
    for expected in (math.cos(0.5), -math.sin(0.5), -math.cos(0.5), math.sin(0.5)):
        function = lt.grad(function)
        assert function(0.5) == pytest.approx(expected)


def test_argnums_has_aux_and_nesting():
    def loss(params, x, scale=1.0):
        y = params["w"] * x + params["b"]
        return scale * y.sum(), {"y": y}

    params = {"w": X.astype(np.float32), "b": 1.0}
    (value, aux), (by_params, by_x) = lt.value_and_grad(loss, (0, -1), has_aux=True)(params, X, scale=2.0)
    assert type(value) is np.float64 and value == 34
    assert_array_equal(aux["y"], X * X + 1)
    assert_array_equal(by_params["w"], np.float32(2 * X), strict=True)
    assert by_params["b"] == 6
    assert_array_equal(by_x, 2 * X)
    slope, aux = lt.grad(loss, 1, has_aux=True)(params, X)
    assert_array_equal([slope, aux["y"]], [X, X * X + 1])


def test_grad_on_arrays_is_traced_once():
    slope = lt.grad(lambda x: (x * x).sum())
    for x in (X, X + 1, X + 2):
        assert_array_equal(slope(x), 2 * x, strict=True)
    assert slope.trace_count == 1


def test_grad_passes_other_objects_through_and_sees_them_change():
    options = types.SimpleNamespace(scale=2.0)
    slope = lt.grad(lambda x, options: x * options.scale)
    for options.scale in (2.0, 3.0):
        assert slope(1.0, options) == options.scale


def test_static_arguments_stay_static_under_grad():
    function = lt.jit(lambda x, limit: x * 2 if limit > 1 else x * 3, static_argnames="limit")
    assert [lt.grad(function)(1.0, limit) for limit in (1.5, 0.5)] == [2, 3]


def test_stop_gradient():
    assert lt.value_and_grad(lambda x: x * lt.stop_gradient({"k": x})["k"])(3.0) == (9, 3)
    assert lt.grad(lambda x: 2.0)(3.0) == 0


def test_lost_history_raises_and_is_never_a_silent_zero():
    x = lt.asarray(X)
    middle = x * 2
    middle.numpy()
    further = middle + 1
    further.numpy()
    del middle
    y = (further * x).sum()
    with pytest.raises(lt.LazyTensorError, match=r"evaluated at test_derive\.py:\d+.*xs\[0\].*lt\.grad"):
        lt.gradients(y, [x])
    assert_array_equal(lt.gradients(y, further), X)
    assert_array_equal(lt.gradients((lt.stop_gradient(further) * x).sum(), x), 2 * X + 1)


def test_lost_history_is_noticed_among_very_many_variables(monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "auto")
    xs = [lt.asarray(float(i)) for i in range(400)]
    total = sum(xs)
    assert float(total) == sum(range(400))
    for x in (xs[0], xs[-1]):
        with pytest.raises(lt.LazyTensorError, match="drops history"):
            lt.gradients(total * 2, [x])


def test_evaluating_what_does_not_come_from_xs_is_harmless():
    raw, w = lt.asarray(X), lt.asarray(X)
    data, mask = raw * 2, w > 1
    lt.evaluate(data, mask)
    y = (data * w * mask).sum()
    assert str(y) == "26.0"
    assert_array_equal(lt.gradients(y, w), [0, 4, 6])


def test_a_tensor_used_before_and_after_its_evaluation_is_one_variable():
    h = lt.asarray(X) * 2
    before = h * 3
    h.numpy()
    assert_array_equal(lt.gradients((before + h * 4).sum(), h), [7, 7, 7])


def test_a_lazy_training_loop():
    a, b = lt.asarray(3.0), lt.asarray(-2.0)
    expected = np.array([3.0, -2.0])
    for _ in range(5):
        loss = (a * b - 1) ** 2
        da, db = lt.gradients(loss, [a, b])
        a, b = a - 0.01 * da, b - 0.01 * db
        lt.evaluate(loss, a, b)
        expected -= 0.02 * (expected.prod() - 1) * expected[::-1]
    assert_allclose([float(a), float(b)], expected)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: lt.grad(lambda x: x * 2)(X), r"shape \(3,\).*\.sum\(\)"),
        (lambda: lt.grad(lambda x: x * 2)(3), r"3\.0, not 3"),
        (lambda: lt.grad(lambda p: p["n"].sum())({"n": np.arange(3)}), r"\['n'\] has dtype int64"),
        (lambda: lt.grad(lambda x: x.argmax())(X), "dtype int64"),
        (lambda: lt.grad(lambda x: (x.sum(), x))(X), "has_aux=True"),
        (lambda: lt.grad(lambda x: x.sum(), has_aux=True)(X), r"pair \(value, aux\)"),
        (lambda: lt.grad(lambda x: x.sum())(x=X), "by position"),
        (lambda: lt.gradients(lt.asarray(X), []), r"shape \(3,\)"),
        (lambda: lt.gradients(lt.asarray(1.0), [X]), r"xs\[0\] is a ndarray.*lt\.asarray"),
        (lambda: lt.gradients(np.sum, [X]), r"lt\.grad"),
    ],
)
def test_mistakes_name_the_line_and_the_fix(mistake, message):
    with pytest.raises(TypeError, match=r"test_derive\.py:\d+: .*" + message):
        mistake()


def test_math_keeps_the_gradient_of_a_lazy_array():
    assert float(lt.grad(math.exp)(lt.asarray(0.0))) == 1


def test_check_grad_accepts_right_gradients(monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "numpy")
    cases = [
        (lambda p, n: {"y": lt.tanh(p["w"] * p["b"]) ** n}, {"w": np.float32(X), "b": 0.3}, 2),
        (lt.grad(lambda x: lt.sin(x).prod()), X),
        (lambda x, unused: lt.log(x) + 1e6, np.array([1e-6, 1e6]), X),
        (lambda x, i: lt.exp(x.astype(lt.float32))[i], X, np.array([0, 0, 2])),
    ]
    assert [lt.check_grad(*case) for case in cases] == [None] * len(cases)


@pytest.mark.parametrize(
    "wrong", [lambda y: y * lt.stop_gradient(y), lambda y: y + 1e-3 * lt.stop_gradient(y) + 1e4]
)
def test_check_grad_names_the_argument_with_a_wrong_gradient(monkeypatch, wrong):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "numpy")
    with pytest.raises(AssertionError, match=r"by 'y'.*finite differences"):
        lt.check_grad(lambda x, y: x * x + wrong(y), X, X)


def chain(x, length):
    for _ in range(length // 2):
        x = x * 0.9999 + 0.5
    return x.sum()


def by_placeholders(length):
    x = lt.placeholder(3)
    return lt.compile([x], lt.gradients(chain(x, length), x))(X)


@pytest.mark.parametrize("length", [3000, pytest.param(50_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    "slope",
    [
        by_placeholders,
        lambda length: lt.jit(lt.grad(chain))(X, length),
        lambda length: lt.grad(chain)(lt.asarray(X), length).numpy(),
    ],
)
def test_a_long_chain_keeps_its_gradient(slope, length):
    assert_allclose(slope(length), np.full(3, 0.9999 ** (length // 2)))
