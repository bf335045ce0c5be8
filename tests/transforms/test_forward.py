"""jvp, vjp, jacobian and hessian against finite differences and closed forms."""

import inspect
from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lazytensor as lt
from lazytensor.functional import directional
from lazytensor.graph import build
from lazytensor.graph.control import Loop
from lazytensor.graph.graph import Graph
from lazytensor.graph.scalar_ops import OPS
from lazytensor.tensor.tensor import node_of
from lazytensor.transforms.forward import pushforward

X = np.array([[0.31, 0.72, 0.55], [0.86, 0.13, 0.44]])
V = np.sin(np.arange(1.0, 7.0)).reshape(2, 3)
INDEX = np.array([2, 0, 2, -2])


@pytest.fixture(autouse=True)
def backend(request, monkeypatch):
    """Transforms come before any backend, so the evaluator serves, except in the tests marked `compiled`."""
    monkeypatch.setenv("LAZYTENSOR_BACKEND", getattr(request, "param", "numpy"))


compiled = pytest.mark.parametrize("backend", ["c"], indirect=True)
on_both = pytest.mark.parametrize(
    "backend", ["numpy", pytest.param("c", marks=pytest.mark.slow)], indirect=True
)


def difference(fn, x, v, step=1e-6):
    return lt.tree.map(lambda a, b: (a - b) / (2 * step), fn(x + step * v), fn(x - step * v))


def assert_close(got, want, tolerance=1e-6):
    assert lt.tree.structure(got) == lt.tree.structure(want)
    for a, b in zip(lt.tree.leaves(got), lt.tree.leaves(want), strict=True):
        assert np.shape(a) == np.shape(b)
        assert_allclose(a, b, rtol=tolerance, atol=tolerance)


def check_to_second_order(fn, reference=None, x=X):
    def slope(x):
        return lt.jvp(fn, (x,), (V,))[1]

    value, first = lt.jvp(fn, (x,), (V,))
    assert_close(value, (reference or lt.jit(fn))(x), 1e-12)
    assert_close(first, difference(reference or lt.jit(fn), x, V))
    assert_close(lt.jvp(slope, (x,), (V[::-1],))[1], difference(slope, x, V[::-1]), 1e-5)


# The slope of `variation` is not that of its value.
@pytest.mark.parametrize(
    "name", [n for n, op in OPS.items() if op.partials and n not in ("where", "variation")]
)
def test_every_row_of_the_table(name):
    arity = len(inspect.signature(OPS[name].partials).parameters) - 2

    def fn(x):
        mixes = [(x, x * x + 0.21), (x[0], x * 0.9), (x, lt.constant(0.3)), (lt.constant(X * 0.8), x[:, :1])]
        return [
            lt.Tensor(build.apply(name, *[node_of(t) for t in mix[:arity]])) for mix in mixes[: arity * 2]
        ]

    check_to_second_order(fn, x=X + 1.5 if name == "acosh" else X)
    if name not in ("sqrt", "log", "log2", "log10", "pow", "acosh", "logit", "gammaln", "digamma"):
        check_to_second_order(fn, x=X - 0.5)


def test_rows_without_partials_have_zero_tangents():
    def fn(x):
        return [np.floor(x), np.ceil(x), np.trunc(x), np.rint(x), np.sign(x), x // 0.3, lt.stop_gradient(x)]

    assert_array_equal(lt.jvp(fn, (X,), (V,))[1], np.zeros((7, 2, 3)))


def selection(x):
    return [np.where(x > 0.5, x * x, -x), np.where(x[0] > 0.5, 1.0, x[1, 1]), np.clip(x, 0.2, x[0, 1] + 0.1)]


def reductions(x):
    return [x.sum(0), x.prod(1), x.prod(), x.max(1), x.min(), x.var(0), x.cumsum(1), np.cumprod(x)]


def products(x):
    return [x @ x.T, x @ X[0], X.T @ x, np.outer(x[0], x[1]), np.stack([x, x * x]) @ x.T]


def moves(x):
    views = [x.T.reshape(2, 3), np.flip(x)[:, ::2], np.broadcast_to(x[0], (2, 3)), x[:, INDEX]]
    return [y * y for y in (*views, np.concatenate([x, X]), np.roll(x, 1), np.pad(x, 1, constant_values=2))]


@on_both
@pytest.mark.parametrize("fn", [selection, reductions, products, moves])
def test_each_kind_of_node(fn):
    check_to_second_order(fn, fn)


def test_scatters_and_requirements():
    def fn(x):
        rows, square = build.constant([1, 1]), node_of(x * x)
        found = [build.require(square, node_of(x > 0), ValueError, "negative")]
        for base, updates in ((node_of(x), square), (build.constant(X), square), (square, build.constant(X))):
            found += [build.scatter(base, updates, [rows], combine=combine) for combine in (None, "add")]
        return [*map(lt.Tensor, found)]

    check_to_second_order(fn)
    with pytest.raises(ValueError, match="negative"):
        lt.jit(lambda x: lt.jvp(fn, (x,), (V,))[1][0])(-X)


@on_both
def test_ties_zeros_and_infinite_slopes():
    def fn(x):
        guarded = np.where(x > 0, np.sqrt(x), 0)
        return x.max(), np.maximum(x, 0), abs(x), x.prod(), np.cumprod(x), guarded, np.sqrt(x[1:])

    x, v = np.array([0.0, 4.0, 4.0]), np.array([1.0, 2.0, 6.0])
    want = (4.0, [0.5, 2, 6], [0, 2, 6], 16.0, [1, 4, 16], [0, 0.5, 1.5], [0.5, 1.5])
    for got, expected in zip(lt.jvp(fn, (x,), (v,))[1], want, strict=True):
        assert_array_equal(got, expected)
    assert_array_equal(lt.jvp(np.sqrt, (x,), (np.array([0.0, 4.0, 0.0]),))[1], [0, 1, 0])
    assert_array_equal(lt.hessian(lambda x: fn(x)[5].sum())(x), np.diag([0, -1 / 32, -1 / 32]))
    assert_array_equal(lt.hessian(np.prod)(np.array([0.0, 0.0, 3.0])), [[0, 3, 0], [3, 0, 0], [0, 0, 0]])


def test_custom_ops():
    cube = lt.custom_op("cube", "a * a * a", lambda a: a**3, lambda a: 3 * a * a)
    opaque = lt.custom_op("opaque", "a + 1", lambda a: a + 1)
    check_to_second_order(cube, lambda x: x**3)
    off_the_path = lt.jvp(lambda x: x * lt.stop_gradient(opaque(x)) * (opaque(x) > 0), (X,), (V,))
    assert_close(off_the_path[1], V * (X + 1))
    with pytest.raises(lt.LazyTensorError, match="partials="):
        lt.jvp(opaque, (X,), (V,))


def test_named_sizes():
    def fn(x):
        return x.mean(0), np.cumprod(x, 0), x.prod(0), x.T @ x

    x, v = lt.placeholder(("n", 3), lt.float64), lt.placeholder(("n", 3), lt.float64)
    rows = lt.jacobian(lambda x: (x * x).sum())(x)
    program = lt.compile([x, v], [lt.jvp(fn, (x,), (v,))[1], lt.vjp(np.sin, x)[1](v)[0], rows])
    for count in (1, 5):
        a, b = np.resize(X, (count, 3)), np.resize(V, (count, 3))
        assert_close(program(a, b), [difference(fn, a, b), b * np.cos(a), 2 * a])
    with pytest.raises(lt.LazyTensorError, match="named size 'n'"):
        lt.jacobian(np.sin)(x)


def test_a_long_chain_needs_no_recursion():
    def fn(x):
        for _ in range(3000):
            x = x * 1.001
        return x

    assert_allclose(lt.jvp(fn, (1.0,), (2.0,))[1], 2 * 1.001**3000)


def scanned(x):
    def body(carry, row):
        a, b, c, count = carry
        return (b, c, np.sin(a + c * row.sum()) * x[0, 0], count + 1), (a * row, count)

    (a, b, c, _), (rows, _) = lt.scan(body, (1.0, 2.0, 3.0, 0), np.concatenate([x, x, x]), reverse=True)
    return a, b, c, rows


def unbounded(x):
    return lt.while_loop(lambda c: c[0].sum() < 40, lambda c: (c[0] * (1 + x), c[1] + 1.0), (x, 0.0))


def nested(x):
    def outer(i, y):
        y = lt.fori_loop(0, i, lambda j, z: np.tanh(z * x) + j, y)
        return lt.cond(y.sum() > 2, lambda: y * x, lambda: np.cos(y))

    return lt.fori_loop(0, 4, outer, np.ones((2, 3)))


def bounded(x):
    y = lt.while_loop(lambda y: y.sum() < 40, lambda y: y * (1 + x), x, max_steps=20)
    return lt.scan(lambda c, _: (np.sin(c) * x, c.sum()), y, length=7, checkpoint=True)


@on_both
@pytest.mark.parametrize("fn", [scanned, unbounded, nested, bounded])
def test_loops(fn):
    check_to_second_order(fn)


def test_a_loop_of_no_steps_passes_its_tangent_on():
    @lt.jit
    def tangent(steps):
        return lt.jvp(lambda x: lt.fori_loop(0, steps, lambda i, c: lt.ones_like(c), x), (X,), (V,))[1]

    for steps, want in ((0, V), (1, 0 * V)):
        assert_array_equal(tangent(np.int64(steps)), want)


def test_only_carries_on_a_path_get_tangents():
    x = lt.placeholder((), lt.float64)

    def body(carry, _):
        fed, steady, unwanted, wanted = carry
        return (fed * x, steady * 2, unwanted + x, wanted + fed * steady), None

    y = lt.scan(body, (1.0, 1.0, 1.0, 1.0), length=3)[0][3]
    values, tangents = pushforward([node_of(y)], {node_of(x): build.constant(1.0)})
    [loop] = [node for node in Graph(values + tangents).nodes if isinstance(node, Loop)]
    assert loop.carries == 4 + 2


@dataclass
class Layer:
    weights: np.ndarray
    bias: float


@compiled
def test_nested_arguments_and_aux():
    def fn(layer, inputs):
        y = layer.weights @ inputs["x"] + layer.bias
        return {"y": y, "best": y.argmax(), "one": 1.0}, ("note", y.sum())

    primals, y = (Layer(X, 0.5), {"x": V[0]}), X @ V[0] + 0.5
    value, tangent, aux = lt.jvp(fn, primals, [Layer(V, 2.0), {"x": X[1]}], has_aux=True)
    assert_close(value, {"y": y, "best": y.argmax(), "one": 1.0})
    assert_close(tangent, {"y": V @ V[0] + X @ X[1] + 2, "best": 0, "one": 0.0})
    assert (aux[0], type(aux[1]), type(tangent["y"])) == ("note", np.float64, np.ndarray)

    value, backward, aux = lt.vjp(fn, *primals, has_aux=True)
    g = np.array([1.0, -2.0])
    assert_close((value["y"], aux[1]), (y, y.sum()))
    assert_close(backward({"y": g, "best": None, "one": 1.0}), (Layer(np.outer(g, V[0]), -1.0), {"x": g @ X}))


def test_dtypes():
    x = X.astype(np.float32)
    assert lt.jvp(np.sin, (x,), (x,))[1].dtype == np.float32
    assert lt.jvp(np.sin, (x[0, 0],), (1.0,))[1].dtype == np.float32
    assert lt.jvp(lambda s: s * x, (2.0,), (1.0,))[1].dtype == np.float32
    assert_array_equal(lt.jvp(lambda x: x.astype(float), (x,), (x,))[1], x.astype(float), strict=True)
    assert lt.vjp(lambda x: x * X, x)[1](V)[0].dtype == np.float32
    assert {lt.jacobian(fn)(x).dtype for fn in (lambda x: x * X, lambda x: (x * X).sum())} == {x.dtype}


def test_traces_are_kept_until_a_captured_value_changes():
    scale = np.array(2.0)

    def fn(x):
        return x * x * scale

    for x in (X, V):
        assert_close(lt.jvp(fn, (x,), (V,))[1], 4 * x * V)
        assert_close(lt.vjp(fn, x)[1](V), (4 * x * V,))
    assert [
        directional._jitted(kind, fn, False).trace_count for kind in (directional._Jvp, directional._Vjp)
    ] == [1, 1]
    scale = np.array(3.0)
    assert_close(lt.jvp(fn, (X,), (V,))[1], 6 * X * V)


@on_both
def test_a_vjp_outlives_changes_to_what_it_came_from():
    x, w, rng = X.copy(), V.copy(), lt.random.default_rng(0)
    y, backward = lt.vjp(lambda x: x * x * w * rng.random(x.shape), x)
    want = 2 * y / X
    x[...] = w[...] = y[...] = np.nan
    for scale in (1.0, 3.0):
        assert_close(backward(np.full((2, 3), scale)), (scale * want,))


@pytest.mark.parametrize("fn", [selection, reductions, products, moves, scanned, bounded])
def test_vjp_is_the_transpose_of_jvp(fn):
    tangent = lt.jvp(fn, (X,), (V,))[1]
    cotangent = lt.tree.map(np.cos, tangent)
    want = sum(lt.tree.leaves(lt.tree.map(np.vdot, tangent, cotangent)))
    assert_allclose(np.vdot(lt.vjp(fn, X)[1](cotangent)[0], V), want)


def test_tensors_give_tensors_that_gradients_follow():
    x, w = lt.asarray(X), lt.asarray(V)
    tangent = lt.jvp(lambda x: np.sin(x) * w, (x,), (V,))[1]
    [cotangent] = lt.vjp(lambda x: np.sin(x) * w, x)[1](V)
    for found in (tangent, cotangent):
        assert_close(lt.evaluate(*lt.gradients(found.sum(), [x, w])), (-np.sin(X) * V * V, np.cos(X) * V))
    assert isinstance(lt.jacobian(np.sin)(x), lt.Tensor)


@pytest.mark.parametrize("loop", [np.tanh, bounded, scanned])
def test_transforms_compose_in_any_order(loop):
    def fn(x):
        return sum(np.sum(y * y) for y in lt.tree.leaves(loop(x)))

    want = difference(lt.grad(fn), X, V)
    products = [
        lt.jvp(lt.grad(fn), (X,), (V,))[1],
        lt.grad(lambda x: lt.jvp(fn, (x,), (V,))[1])(X),
        lt.vjp(lt.grad(fn), X)[1](V)[0],
        lt.jvp(lambda x: lt.vjp(fn, x)[1](1.0)[0], (X,), (V,))[1],
        lt.grad(lambda x: np.sum(lt.vjp(fn, x)[1](1.0)[0] * V))(X),
        np.tensordot(lt.hessian(fn)(X), V),
        lt.vmap(lambda x: lt.jvp(lt.grad(fn), (x,), (V,))[1])(np.stack([X * 2, X]))[1],
        lt.jvp(lt.vmap(lt.grad(fn)), (np.stack([X * 2, X]),), (np.stack([V, V]),))[1][1],
    ]
    assert_close(products, [want] * len(products), 1e-5)


@pytest.mark.parametrize("around", [lambda fn: fn, lt.jit], ids=["lazy", "jit"])
def test_derivatives_inside_a_loop(around):
    def step(i, c):
        return (
            lt.jvp(np.sin, (c,), (V,))[1] + lt.vjp(lambda c: c * c * V, c)[1](X)[0] + lt.hessian(np.cos)(0.0)
        )

    want = X
    for _ in range(3):
        want = np.cos(want) * V + 2 * want * V * X - 1
    assert_close(np.asarray(around(lambda x: lt.fori_loop(0, 3, step, x))(lt.asarray(X))), want)


def test_an_inner_derivative_does_not_see_an_outer_one():
    def fn(x):
        return x * lt.jvp(lambda y: x + y, (x,), (1.0,))[1] * lt.vjp(lambda y: x * y, x)[1](1.0)[0]

    assert lt.jvp(fn, (3.0,), (1.0,))[1] == lt.grad(fn)(3.0) == 6


@pytest.mark.parametrize("repeats", [1, 9], ids=["wide", "tall"])
def test_jacobians_are_nested_result_first(repeats):
    def fn(params, x):
        y = params["w"] @ x + params["b"]
        return [np.tile(y, (repeats, 1)), y.sum()], "aux"

    found, aux = lt.jacobian(fn, (0, 1), has_aux=True)({"w": X, "b": 0.5}, V[0])
    of_y = ({"w": np.eye(2)[:, :, None] * V[0], "b": np.ones(2)}, X)
    want = [lt.tree.map(lambda d: np.stack([d] * repeats), of_y), lt.tree.map(lambda d: d.sum(0), of_y)]
    assert_close(found, want)
    assert aux == "aux"


def test_jacobian_takes_the_cheaper_mode():
    def largest(fn, x):
        dag = lt.jacobian(fn).program(x).graph.dag
        return max(np.prod(shape) for _, shape in dag.nodes(data="shape"))

    ramp = np.arange(500.0)
    assert largest(lambda x: np.sin(x).sum(), ramp) == largest(lambda s: np.sin(s * ramp), 1.0) == 500


def test_jacobians_of_nothing():
    assert lt.jacobian(np.sin)(np.zeros((0, 2))).shape == (0, 2, 0, 2)
    assert lt.jacobian(lambda x: x[:0])(np.ones(3)).shape == (0, 3)
    assert lt.jacobian(lambda x: ())(X) == ()
    assert_array_equal(lt.jacobian(lambda x: 1.0)(X), np.zeros((2, 3)))


@compiled
def test_hessians():
    def rosenbrock(x, scale):
        return scale * (x[1] - x[0] ** 2) ** 2 + (1 - x[0]) ** 2, x.sum()

    found, aux = lt.hessian(rosenbrock, has_aux=True)(np.array([2.0, 3.0]), scale=100.0)
    assert_close((found, aux), (np.array([[3602, -800], [-800, 200]]), 5))


@compiled
def test_a_loop_with_no_bound_falls_back_on_forward_mode():
    def root(x):
        return lt.while_loop(lambda y: abs(y * y - x).max() > 1e-13, lambda y: (y + x / y) / 2, x).sum()

    assert_close(lt.jacobian(root)(X[0]), 0.5 * X[0] ** -0.5)
    assert_close(lt.hessian(root)(X[0]), np.diag(-0.25 * X[0] ** -1.5))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: lt.jvp(np.sin, X, V), TypeError, r"primals must be a tuple"),
        (lambda: lt.jvp(np.sin, (X,), (V, V)), ValueError, r"tangents is nested as \(\*, \*\)"),
        (lambda: lt.jvp(sum, ([X],), ({"a": V},)), ValueError, r"tangents\[0\] is nested as"),
        (lambda: lt.jvp(np.sin, (X,), (V[0],)), ValueError, r"tangents\[0\] has shape \(3,\).*\(2, 3\)"),
        (lambda: lt.jvp(np.sin, (X,), (V.astype("f"),)), TypeError, r"dtype float32.*np.float64"),
        (lambda: lt.jvp(np.sin, (1.0,), (1,)), TypeError, r"1.0, not 1"),
        (lambda: lt.jvp(np.sin, (INDEX,), (INDEX,)), TypeError, r"argument 0 has dtype int64"),
        (lambda: lt.jvp(np.sin, (X,), (V,), has_aux=True), TypeError, r"must return a pair"),
        (lambda: lt.jvp(lambda x: "text", (X,), (V,)), TypeError, r"is a str"),
        (lambda: lt.vjp(X, X), TypeError, r"expected a function"),
        (lambda: lt.vjp(np.sin, X)[1]((V,)), TypeError, r"cotangent has type tuple"),
        (lambda: lt.vjp(lambda x: (x, x), X)[1](V), ValueError, r"cotangent is nested as \*"),
        (lambda: lt.vjp(np.sin, X)[1](1.0), ValueError, r"cotangent has shape \(\)"),
        (lambda: lt.vjp(np.sin, X)[1](V > 0), TypeError, r"cotangent has dtype bool"),
        (lambda: lt.jacobian(np.argmax)(X), TypeError, r"result of argmax has dtype int64"),
        (lambda: lt.hessian(np.sum, 1)(X), TypeError, r"argnums has 1"),
    ],
)
def test_mistakes(call, error, message):
    with pytest.raises(error, match=message):
        call()
