"""custom_vjp. Most rules here are deliberately not the true derivative, so that a lost rule shows."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lazytensor as lt

X = np.array([[0.31, 0.72, 0.55], [0.86, 0.13, 0.44]])


@pytest.fixture(autouse=True)
def backend(request, monkeypatch):
    """Rules are gone before any backend runs, so the evaluator serves, except in tests marked `compiled`."""
    monkeypatch.setenv("LAZYTENSOR_BACKEND", getattr(request, "param", "numpy"))


compiled = pytest.mark.parametrize("backend", ["c"], indirect=True)


def with_rule(fn, bwd, fwd=None, **options):
    """Unless `fwd` is given, the residuals are the arguments."""
    ruled = lt.custom_vjp(fn, **options)
    ruled.defvjp(fwd or (lambda *args: (ruled(*args), args)), bwd)
    return ruled


def total(fn):
    return lambda *args: sum(np.sum(leaf) for leaf in lt.tree.leaves(fn(*args)))


# a * b, with ten times the true slope by a and a hundred times that by b.
product = with_rule(lambda a, b: a * b, lambda args, g: (10 * g * args[1], 100 * g * args[0]))
# exp, whose slope is said to be twice itself.
growth = with_rule(np.exp, lambda y, g: (2 * y * g,), lambda x: (growth(x), growth(x)))


@compiled
def test_values_and_gradients():
    assert_array_equal(product(X, b=X + 1), X * (X + 1), strict=True)
    value, slopes = lt.value_and_grad(total(lt.jit(product)), (0, 1))(X, X + 1)
    assert_allclose(value, np.sum(X * (X + 1)))
    assert_allclose(slopes, (10 * (X + 1), 100 * X))


def test_a_rule_costs_nothing_when_unused():
    def operations(fn):
        return [op for _, op in lt.jit(fn).program(X).graph.optimize().dag.nodes(data="op")]

    assert operations(lambda x: growth(x) + 1) == operations(lambda x: np.exp(x) + 1)


@pytest.mark.parametrize("backend", ["auto", "numpy"], indirect=True)
def test_lazy_arrays():
    x = lt.asarray(X)
    y = growth(x)
    [slope] = lt.gradients(y.sum(), [x])
    assert_allclose(lt.evaluate(y, slope), (np.exp(X), 2 * np.exp(X)))


def test_inside_a_loop_on_lazy_arrays():
    x = lt.asarray(X)
    y = lt.fori_loop(0, 2, lambda i, c: product(c, X) + product(X, c), x)
    assert_allclose(lt.gradients(y.sum(), x), (110 * X) ** 2)
    assert_allclose(lt.fori_loop(0, 1, lambda i, c: lt.grad(total(growth))(c), X), 2 * np.exp(X))


def test_named_sizes_follow_the_rule_into_other_programs():
    mean = with_rule(np.mean, lambda args, g: (g * (args[0] - args[0].mean()),))
    x, other = lt.placeholder(("n", 3), lt.float64), lt.placeholder(("m", 3), lt.float64)
    program = lt.compile([x], mean(x))
    assert_allclose(program(X), X.mean())
    assert_allclose(lt.compile([other], lt.gradients(program(other), other))(X), X - X.mean())
    assert_allclose(lt.grad(lambda x: program(x))(X), X - X.mean())


def test_bwd_sees_all_cotangents_at_once():
    def normalised(_, g):
        norm = np.sqrt(g["a"] ** 2 + g["b"] ** 2 + g["unused"] ** 2)
        return (lt.tree.map(lambda part: part / norm, g),)

    unit = with_rule(lambda tree: tree, normalised)

    def fn(tree):
        tree = unit(tree)
        return 3 * tree["a"] + 2 * tree["b"] + 2 * tree["b"]

    assert lt.grad(fn)({"a": 1.0, "b": 1.0, "unused": 1.0}) == {"a": 0.6, "b": 0.8, "unused": 0}


def test_none_cotangents_and_integers():
    pick = with_rule(
        lambda x, index, rest, power=2: (x[index] ** power + rest[0] + rest[1], index + 1),
        lambda args, g: (np.zeros_like(args[0]) + g[0].sum() * args[3], None, None, None),
    )
    slopes = lt.grad(lambda x, rest: pick(x, np.array([0, 2]), rest)[0].sum(), (0, 1))(X[0], [1.0, 2.0])
    assert_array_equal(slopes[0], [4, 4, 4])
    assert slopes[1] == [0, 0]


def test_nondiff_arguments():
    def bwd(fn, limit, _, g):
        return (np.clip(fn(g), -limit, limit),)

    clipped = with_rule(lambda fn, x, limit: fn(x) + 0 * limit, bwd, nondiff_argnums=(2, 0))
    assert_array_equal(clipped(np.square, X, 0.5), X * X)
    assert_allclose(lt.grad(lambda x: np.sum(clipped(np.square, x, 0.5) * X))(X), np.minimum(X * X, 0.5))
    assert lt.grad(lambda x: 9 * clipped(np.square, x, x))(2.0) == 2

    signed = with_rule(lambda x, s: x if s > 0 else -x, lambda s, _, g: (s * g,), nondiff_argnums=1)
    assert (signed(1.0, 2.0), signed(1.0, -2.0), lt.grad(lambda x: signed(x, -2.0))(1.0)) == (1, -1, -2)


def test_float32_arguments_get_float32_cotangents():
    widened = with_rule(lambda x: x * 2, lambda _, g: (g * X,))
    assert_array_equal(lt.grad(total(widened))(X.astype("f")), X.astype("f"), strict=True)


def test_values_that_only_the_rule_uses():
    scale = np.array(3.0)
    scaled = with_rule(lambda x: x, lambda _, g: (g * scale,))
    slope = lt.grad(lambda x: scaled(x))
    assert slope(1.0) == 3
    scale = np.array(4.0)
    assert slope(1.0) == 4

    def fn(x, w):
        return with_rule(lambda x: x, lambda _, g: (g * w,))(x)

    assert lt.grad(fn, (0, 1))(1.0, 5.0) == (5, 0)
    assert_array_equal(lt.grad(lambda x: lt.vmap(fn, (None, 0))(x, X[0]).sum())(1.0), X[0].sum())


def test_a_closure_may_be_traced_but_not_differentiated():
    def fn(x, w, guard=lambda w: w):
        return with_rule(lambda x: x * guard(w), lambda _, g: (10 * g * w,))(x)

    assert lt.grad(fn)(1.0, 5.0) == 50
    assert lt.grad(fn, (0, 1))(1.0, 5.0, lt.stop_gradient) == (50, 0)
    with pytest.raises(lt.LazyTensorError, match="Pass the value as an argument"):
        lt.grad(fn, 1)(1.0, 5.0)


@pytest.mark.parametrize("axes", [(0, 0), (0, None), (None, 0), (1, 1)])
def test_vmap_in_either_order(axes):
    a, b = (X[0] + shift if axis is None else X + shift for shift, axis in enumerate(axes))
    each = 10 * np.broadcast_to(b, X.shape), 100 * np.broadcast_to(a, X.shape)
    inside = lt.vmap(lt.grad(total(product), (0, 1)), axes, axes[0] or 0)(a, b)
    outside = lt.grad(total(lt.vmap(product, axes)), (0, 1))(a, b)
    assert_allclose(inside, each)
    for got, want, axis in zip(outside, each, axes, strict=True):
        assert_allclose(got, want.sum(0) if axis is None else want)


def test_each_lane_clips_its_own_cotangent():
    clip = with_rule(lambda x: x, lambda _, g: (np.minimum(g, 0.5),))
    slope = lt.grad(lambda x: np.sum(lt.vmap(lt.vmap(clip))(x) * X))(X)
    assert_array_equal(slope, np.minimum(X, 0.5))


LOOPS = {
    "scan": lambda step, x: lt.scan(lambda c, _: (step(c), None), x, length=3)[0],
    "checkpoint": lambda step, x: lt.scan(lambda c, _: (step(c), None), x, length=3, checkpoint=True)[0],
    "fori_loop": lambda step, x: lt.fori_loop(0, 3, lambda i, c: step(c), x),
    "while_loop": lambda step, x: lt.while_loop(
        lambda c: c[0] < 3, lambda c: (c[0] + 1, step(c[1])), (0, x), max_steps=5
    )[1],
    "cond": lambda step, x: lt.cond(x > 0, lambda x: step(step(step(x))), lambda x: x, x),
}


@pytest.mark.parametrize("backend", ["numpy", pytest.param("c", marks=pytest.mark.slow)], indirect=True)
@pytest.mark.parametrize("name", LOOPS)
def test_inside_loops(name):
    def fn(x, w):
        return LOOPS[name](lambda c: product(c, growth(w)), x)

    x, w = X
    want = 1000 * np.exp(3 * w), 100 * (1 + 10 + 100) * 2 * x * np.exp(3 * w)
    assert_allclose(lt.vmap(fn)(x, w), x * np.exp(3 * w))
    assert_allclose(lt.vmap(lt.grad(fn, (0, 1)))(x, w), want)
    assert_allclose(lt.grad(total(lt.vmap(fn)), (0, 1))(x, w), want)
    assert_allclose(lt.grad(lambda w: lt.grad(fn)(x[0], w))(w[0]), 6 * want[0][0])


def test_every_order_uses_the_rule():
    assert_allclose(lt.grad(lt.grad(lt.grad(lt.grad(growth))))(0.5), 16 * np.exp(0.5))
    assert_allclose(lt.hessian(total(growth))(X[0]), np.diag(4 * np.exp(X[0])))
    assert_allclose(lt.jacobian(growth)(X[0]), np.diag(2 * np.exp(X[0])))
    assert_allclose(lt.vjp(growth, X)[1](X), [2 * X * np.exp(X)])


def test_rules_that_call_each_other():
    sine = with_rule(np.sin, lambda args, g: (2 * g * cosine(*args),))
    cosine = with_rule(np.cos, lambda args, g: (-3 * g * sine(*args),))
    assert_allclose(lt.grad(lt.grad(lt.grad(sine)))(0.5), -12 * np.cos(0.5))


@pytest.fixture
def fixed_point():
    """The implicit function theorem, whose rule solves another fixed-point problem."""

    def iterate(step, params, start):
        def moving(pair):
            return abs(pair[0] - pair[1]) > 1e-13

        return lt.while_loop(moving, lambda p: (p[1], step(params, p[1])), (start, step(params, start)))[1]

    def fwd(step, params, start):
        x = solve(step, params, start)
        return x, (params, x)

    def bwd(step, residuals, g):
        def adjoint(packed, u):
            params, x, g = packed
            return g + lt.vjp(lambda x: step(params, x), x)[1](u)[0]

        params, x = residuals
        return lt.vjp(lambda p: step(p, x), params)[1](solve(adjoint, (params, x, g), g))[0], None

    solve = with_rule(iterate, bwd, fwd, nondiff_argnums=0)
    return lambda a: solve(lambda a, x: (x + a / x) / 2, a, a)


@compiled
def test_a_rule_makes_a_loop_with_no_bound_differentiable(fixed_point):
    assert_allclose(lt.value_and_grad(fixed_point)(2.0), (2**0.5, 0.5 * 2**-0.5))


def test_a_rule_that_calls_its_function_on_other_arguments(fixed_point):
    assert_allclose(lt.hessian(total(lt.vmap(fixed_point)))(X[0]), np.diag(-0.25 * X[0] ** -1.5))
    with pytest.raises(lt.LazyTensorError, match="up to the second derivative"):
        lt.grad(lt.grad(lt.grad(fixed_point)))(2.0)


def test_forward_mode_raises_only_if_a_tangent_must_pass():
    for fn in (growth, lambda x: LOOPS["scan"](growth, x)):
        with pytest.raises(lt.LazyTensorError, match=r"forward mode cannot pass through exp.*lt\.vjp"):
            lt.jvp(fn, (0.0,), (1.0,))
    assert lt.jvp(lambda x: x * lt.stop_gradient(growth(x)) * growth(0.0), (0.0,), (1.0,))[1] == 1
    assert lt.jvp(lambda x: (x, growth(x)), (0.0,), (1.0,), has_aux=True) == (0, 1, 1)
    assert lt.jacobian(lambda x: lt.while_loop(lambda y: y < 9, growth, x))(0.0) > 0


def test_random_numbers_must_be_shared_with_the_rule():
    rng = lt.random.default_rng(0)

    def fwd(x):
        noise = rng.random()
        return x * noise, noise

    with pytest.raises(lt.LazyTensorError, match="pass them as an argument"):
        with_rule(lambda x: fwd(x)[0], lambda noise, g: (g * noise,), fwd)(1.0)
    value, slope = lt.value_and_grad(lambda x: product(x, rng.random()))(1.0)
    assert slope == 10 * value


@pytest.mark.parametrize(
    ("fwd", "bwd", "error", "message"),
    [
        (np.sin, lambda _, g: (g,), TypeError, r"fwd rule of sin must return a pair"),
        (lambda x: (x[0], None), lambda _, g: (g,), ValueError, r"shape \(2, 3\), but the fwd rule"),
        (lambda x: ((x, x), None), lambda _, g: (g,), ValueError, r"fwd rule of sin gives \(\*, \*\)"),
        (None, lambda _, g: g, TypeError, r"bwd rule of sin must return a tuple of 1"),
        (None, lambda _, g: (g, g), TypeError, r"must return a tuple of 1"),
        (None, lambda _, g: ([g],), ValueError, r"nested as \(\[\*\],\)"),
        (None, lambda _, g: (g[0],), ValueError, r"bwd rule of sin has shape \(3,\).*\(2, 3\)"),
        (None, lambda _, g: (g > 0,), TypeError, r"has dtype bool"),
    ],
)
def test_mistakes_in_a_rule(fwd, bwd, error, message):
    with pytest.raises(error, match=message):
        with_rule(np.sin, bwd, fwd)(X)


def test_mistakes_in_a_call():
    with pytest.raises(lt.LazyTensorError, match=r"sin.defvjp\(fwd, bwd\)"):
        lt.custom_vjp(np.sin)(X)
    with pytest.raises(TypeError, match="nondiff_argnums has 2"):
        with_rule(lambda x: x, lambda _, g: (g,), nondiff_argnums=2)(X)
    with pytest.raises(TypeError, match="keyword-only"):
        with_rule(lambda x, *, scale=1: x * scale, lambda _, g: (g,))(X, scale=2)


@lt.custom_vjp
def doubled_with_slope_seven(x):
    return x * 2


doubled_with_slope_seven.defvjp(lambda x: (x * 2, None), lambda _, g: (g * 7,))


def test_a_decorated_function_is_pickled_by_name():
    assert pickle.loads(pickle.dumps(doubled_with_slope_seven)) is doubled_with_slope_seven
