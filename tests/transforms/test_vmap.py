"""vmap against a Python loop over the lanes."""

import itertools
import pickle

import numpy as np
import pytest

import lazytensor as lt
from lazytensor.graph.scalar_ops import OPS
from lazytensor.passes.pipeline import optimize

RNG = np.random.default_rng(0)
LANES = 5


@pytest.fixture(autouse=True)
def same_numbers_in_any_order():
    RNG.bit_generator.state = np.random.default_rng(0).bit_generator.state


def assert_close(got, want):
    assert lt.tree.structure(got) == lt.tree.structure(want)
    for path, a, b in zip(lt.tree.structure(got).paths(), *map(lt.tree.leaves, (got, want)), strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-11, atol=1e-13, strict=True, err_msg=path)


def lane_by_lane(fn, args, axes=None):
    axes = axes or [0] * len(args)
    pairs = list(zip(args, axes, strict=True))
    size = next(arg.shape[axis] for arg, axis in pairs if axis is not None)
    with np.errstate(all="ignore"):
        lanes = [fn(*[x if axis is None else x.take(i, axis) for x, axis in pairs]) for i in range(size)]
    return lt.tree.map(lambda *leaves: np.stack(leaves), *lanes)


def check_every_mix(fn, *args):
    """Compare `fn(xp, *args)` with each argument either mapped or, as its first lane, shared."""
    mixes = [axes for axes in itertools.product([0, None], repeat=len(args)) if 0 in axes]

    def over_mixes(mapper, xp, args):
        given = [[x if axis == 0 else x[0] for x, axis in zip(args, axes, strict=True)] for axes in mixes]
        return [mapper(lambda *lane: fn(xp, *lane), *row) for row in zip(given, mixes, strict=True)]

    got = lt.jit(lambda *args: over_mixes(lambda f, xs, axes: lt.vmap(f, axes)(*xs), lt, args))(*args)
    assert_close(got, over_mixes(lane_by_lane, np, args))


@pytest.mark.slow
def test_every_row_of_the_op_table():
    def table(xp, x, y):
        found = {"where": xp.where(x > y, x, y), "astype": (9 * x).astype(np.int32)}
        for name, op in OPS.items():
            if isinstance(op.numpy, np.ufunc):
                operands = [x + 1 if name == "acosh" else x, y][: op.numpy.nin]
                if name.startswith("bitwise"):
                    operands = [(9 * operand).astype(np.int64) for operand in operands]
                found[name] = getattr(xp, name)(*operands)
        return found

    check_every_mix(table, RNG.random((LANES, 3)), RNG.random((LANES, 2, 1)))


def test_views_joins_and_reductions():
    def fn(xp, x, y):
        views = [x.T.reshape(-1), x[::-1, 1::2], xp.broadcast_to(y, (2, 1, 3)), x[1, 2], x[:0]]
        joins = [xp.concat([x, y[None]]), xp.roll(x, 1, 1), xp.pad(y, 2), xp.stack([y, x[0]], axis=1)]
        folds = [x.sum(0), x.max(), x.prod(1), (x > y).any(1), x.argmin(1), y.argmax(), x.cumsum(1), x.var()]
        return views + joins + folds

    check_every_mix(fn, RNG.random((LANES, 4, 3)), RNG.random((LANES, 3)))


def test_products():
    def fn(xp, a, b):
        vectors = [a[0] @ b[0, :, 0], a[0, 0] @ b[0], a[0, 0] @ b[0, :, 0], a @ b[0, :, 0], a[0, 0] @ b]
        return [*vectors, a[0] @ b[0], a @ b, a @ b[0], a[0] @ b, a[:, None] @ b, a[:, :1] @ b[..., :1]]

    check_every_mix(fn, RNG.random((LANES, 2, 3, 4)), RNG.random((LANES, 2, 4, 6)))


def test_a_shared_matrix_makes_one_product_and_shared_work_is_done_once():
    def fn(w, x):
        return lt.exp(w) @ x, x @ w.T

    w, x = RNG.random((24, 32)), RNG.random((40, 32))
    mapped = lt.vmap(fn, (None, 0))
    assert_close(mapped(w, x), (x @ np.exp(w).T, x @ w.T))
    nodes = [node for _, node in mapped.program(w, x).graph.dag.nodes(data=True)]
    assert {node["shape"] for node in nodes if node["op"] == "matmul"} == {(40, 24)}
    assert {node["shape"] for node in nodes if node["op"] == "exp"} == {(24, 32)}


def test_gathers():
    def fn(xp, x, i, j):
        return [x[i], x[:, j], x[i, j], x[i[0]], x[i[:, None], j], xp.take_along_axis(x, j[:, None, None], 1)]

    check_every_mix(fn, RNG.random((LANES, 4, 3, 2)), *RNG.integers(-3, 3, (2, LANES, 4)))


def test_scatters():
    def fn(xp, x, i, weights):
        if xp is lt:
            along = lt.grad(lambda x: (lt.take_along_axis(x, i[:, None], 1)[:, 0] * weights).sum())(x)
            return lt.grad(lambda x: (x[i] ** 2 * weights[:, None]).sum())(x), along
        rows, along = np.zeros_like(x), np.zeros_like(x)
        np.add.at(rows, i, 2 * x[i] * weights[:, None])
        along[np.arange(4), i] = weights
        return rows, along

    check_every_mix(fn, RNG.random((LANES, 4, 3)), RNG.integers(-3, 3, (LANES, 4)), RNG.random((LANES, 4)))


def test_an_index_out_of_range_in_one_lane_raises():
    with pytest.raises(IndexError):
        lt.vmap(lambda x, i: x[i])(np.ones((3, 4)), np.array([0, 4, 1]))


def test_axes_trees_and_keywords():
    def fn(pair, named, mode, *, scale):
        assert mode == "sum"
        return {"total": (pair[0] + pair[1]) * named["a"] * scale, "shared": named["b"] * 2, "one": 1.0}, mode

    x, y, a, b, scale = RNG.random((3, 5)), RNG.random(3), RNG.random((5, 3)), RNG.random(2), RNG.random(5)
    mapped = lt.vmap(
        fn, [(-1, None), {"a": 0, "b": None}, None], ({"total": -1, "shared": None, "one": 0}, 0)
    )
    got, mode = mapped((x, y), {"a": a, "b": b}, "sum", scale=scale)
    assert mode == "sum"
    assert_close(got, {"total": (x + y[:, None]) * a.T * scale, "shared": 2 * b, "one": np.ones(5)})
    assert_close(lt.vmap(lambda t: t["p"] - t["q"][0], 1, 1)({"p": x, "q": [a.T, None]}), x - a.T)


def test_nested_maps_and_closures():
    x, y = RNG.random((4, 3)), RNG.random((5, 3))
    assert_close(lt.vmap(lt.vmap(lt.vecdot, (None, 0)), (0, None))(x, y), x @ y.T)
    assert_close(lt.vmap(lambda a: lt.vmap(lambda b: (a - b).sum())(y))(x), x.sum(1)[:, None] - y.sum(1))


def test_tensors_give_tensors_with_gradients():
    x, w = lt.asarray(RNG.random((4, 3))), lt.asarray(RNG.random(3))
    y = lt.vmap(lambda row: row @ w)(x)
    assert isinstance(y, lt.Tensor)
    assert_close(lt.evaluate(*lt.gradients(y.sum(), [x, w])), (np.tile(w, (4, 1)), np.sum(x.numpy(), 0)))


def test_it_traces_once_and_pickles():
    mapped = lt.vmap(lambda x, rate: x * rate, (0, None))
    for rate in (0.5, 2.0):
        assert_close(mapped(np.ones((4, 3), np.float32), rate), np.full((4, 3), rate, np.float32))
    assert mapped.trace_count == 1
    assert_close(pickle.loads(pickle.dumps(lt.vmap(np.sum, 1)))(np.ones((4, 3))), np.full(3, 4.0))


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda f, x: lt.vmap(f)(x, x.T), ValueError, "'a' has 2, 'b' has 3"),
        (lambda f, x: lt.vmap(f, None)(x, x), ValueError, "nothing to map"),
        (lambda f, x: lt.vmap(f)(x, 1.0), ValueError, r"axis 0 of argument 'b', which has shape \(\)"),
        (lambda f, x: lt.vmap(f)(x, b=1), ValueError, "argument 'b'.*None in in_axes"),
        (lambda f, x: lt.vmap(f, (0, -3))(x, x), ValueError, "axis -3 of argument 'b'"),
        (lambda f, x: lt.vmap(f, (0,))(x, x), ValueError, "in_axes has 1 items.*got 2"),
        (lambda f, x: lt.vmap(f, (0, (0, 0)))(x, x), ValueError, r"args\[1\] is nested as"),
        (lambda f, x: lt.vmap(f, 0, None)(x, x), ValueError, "differs between the lanes"),
        (lambda f, x: lt.vmap(f, 0, 2)(x, x), ValueError, "axis 2 of result"),
        (lambda f, x: lt.vmap(f, 0, (0, 0))(x, x), ValueError, "out_axes"),
        (lambda f, x: lt.vmap(f, 0.0), TypeError, "integers and None"),
        (lambda f, x: lt.vmap(f, {"a": 0}), TypeError, "a tuple"),
    ],
)
def test_mistakes_say_what_to_change(call, error, words):
    with pytest.raises(error, match=words):
        call(lambda a, b: a + b, np.ones((2, 3)))


class Python:
    """The loops as plain Python."""

    @staticmethod
    def scan(body, carry, xs, reverse=False):
        rows = [None] * len(xs)
        for i in reversed(range(len(xs))) if reverse else range(len(xs)):
            carry, rows[i] = body(carry, xs[i])
        return carry, lt.tree.map(lambda *leaves: np.stack(leaves), *rows)

    @staticmethod
    def fori_loop(lo, hi, body, carry):
        for i in range(lo, hi):
            carry = body(i, carry)
        return carry

    @staticmethod
    def while_loop(cond, body, carry, max_steps=None):
        while cond(carry):
            carry = body(carry)
        return carry

    @staticmethod
    def cond(pred, yes, no, *args):
        return yes(*args) if pred else no(*args)

    def __getattr__(self, name):
        return getattr(np, name)


def loops_of(xp):
    return Python() if xp is np else xp


def test_a_batched_carry_spreads_to_the_others_step_by_step():
    def fn(xp, first, xs, w):
        def body(carry, x):
            a, b, c, clock = carry
            return (xp.sin(a * w + x), a, b, clock + 1), (c, x * 2, clock)

        init = first, np.zeros(2), np.ones(2), np.float64(0)
        return [loops_of(xp).scan(body, init, xs, reverse=reverse) for reverse in (False, True)]

    check_every_mix(fn, RNG.random((LANES, 2)), RNG.random((LANES, 4, 2)), RNG.random(LANES))


def test_a_shared_carry_stays_shared():
    def fn(x):
        return lt.fori_loop(0, 3, lambda i, carry: (carry[0] * 2, carry[1] + i), (x, np.int64(0)))

    assert_close(lt.vmap(fn, 0, (0, None))(np.arange(4.0)), (np.arange(4.0) * 8, np.int64(3)))


def collatz(xp, n):
    def body(state):
        n, steps = state
        return loops_of(xp).cond(n % 2 == 0, lambda: n // 2, lambda: 3 * n + 1), steps + 1

    return loops_of(xp).while_loop(lambda state: state[0] > 1, body, (n, np.int64(0)))[1]


def test_lanes_finish_at_different_times():
    starts = np.arange(1, 31)
    want = lane_by_lane(lambda n: collatz(np, n), [starts])
    assert_close(lt.vmap(lambda n: collatz(lt, n))(starts), want)
    assert_close(lt.vmap(lt.vmap(lambda n: collatz(lt, n)))(starts.reshape(5, 6)), want.reshape(5, 6))


@pytest.mark.slow
def test_run_time_bounds_and_branches():
    def fn(xp, lo, hi, x):
        loops = loops_of(xp)

        def body(i, total):
            inner = loops.fori_loop(0, i, lambda j, v: v + x[j], total)
            return loops.cond(x[i] > 0.5, lambda v: v * x[i], lambda v: v - 1, inner)

        return loops.fori_loop(lo, hi, body, np.float64(1))

    check_every_mix(fn, np.array([1, 0, 3, 4, 2]), np.array([4, 0, 1, 4, 3]), RNG.random((LANES, 4)))


def test_idle_lanes_raise_nothing_and_do_not_spin():
    def fn(xp, i, table):
        loops = loops_of(xp)

        def count_down():  # endless from below zero
            return loops.while_loop(lambda n: n != 0, lambda n: n - 1, i)

        def within_steps():
            return loops.while_loop(lambda n: n < 3, lambda n: n + 1, i, max_steps=3)

        return [
            loops.cond((i >= 0) & (i < 4), lambda: table[i], lambda: -table[0]),
            loops.cond(i > 99, lambda: table[table[0] + 99], lambda: i),
            loops.while_loop(lambda s: s[0] < 4, lambda s: (s[0] + 1, s[1] + table[s[0]]), (abs(i), i)),
            *[loops.cond(i >= 0, yes, lambda: i) for yes in (lambda: 2**i, count_down, within_steps)],
        ]

    check_every_mix(fn, np.array([2, -7, 0, 9, 3]), RNG.integers(0, 9, (LANES, 4)))


def test_active_lanes_still_raise():
    with pytest.raises(IndexError):
        lt.vmap(lambda i: lt.cond(i > 0, lambda: lt.arange(3)[i], lambda: i))(np.array([-9, 3, 1]))
    bounded = lt.vmap(lambda n: lt.while_loop(lambda n: n < 3, lambda n: n + 1, n, max_steps=3))
    assert_close(bounded(np.array([0, 5])), np.array([3, 5]))
    with pytest.raises(lt.LazyTensorError, match="max_steps"):
        bounded(np.array([0, -1]))


def risky(xp, w, x):
    """Each loop's body makes NaN of the lanes that have left it or never enter, and multiplies that by w."""
    loops = loops_of(xp)
    y = loops.cond(x.min() > 0, lambda: w @ xp.log(x), lambda: x * x)
    z = loops.while_loop(lambda v: v.min() > 0, lambda v: v - 0.3 - w @ xp.sqrt(v) / 9, x, max_steps=8)
    return (y * z).sum()


def differences(f, x, step=1e-6):
    units = np.eye(x.size).reshape(-1, *x.shape) * step
    return np.reshape([(f(x + unit) - f(x - unit)) / (2 * step) for unit in units], x.shape)


def test_gradients_through_diverging_lanes_in_either_order():
    w, xs = RNG.random((2, 2)), np.array([[0.2, 0.9], [-1.0, 2.0], [1.7, 1.9], [0.8, 1.1], [-0.1, -0.4]])
    by_w = np.stack([differences(lambda w, x=x: risky(np, w, x), w) for x in xs])
    by_x = np.stack([differences(lambda x: risky(np, w, x), x) for x in xs])

    def fn(w, x):
        return risky(lt, w, x)

    inside = lt.vmap(lt.grad(fn, (0, 1)), (None, 0))(w, xs)
    outside = lt.grad(lambda w, xs: lt.vmap(fn, (None, 0))(w, xs).sum(), (0, 1))(w, xs)
    for got, want in zip([*inside, *outside], [by_w, by_x, by_w.sum(0), by_x], strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-6, atol=1e-8)
    np.testing.assert_array_equal(inside[0][[1, 4]], 0)


@pytest.mark.slow
def test_vmap_inside_a_loop():
    def body(starts, shift):
        return starts + shift, lt.vmap(lambda n: collatz(lt, n + shift))(starts)

    _, got = lt.jit(lambda starts: lt.scan(body, starts, np.array([1, 2])))(np.arange(4))
    assert_close(got, np.array([[collatz(np, n + shift) for n in np.arange(4)] for shift in (1, 3)]))


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.slow
def test_any_number_of_lanes_even_none(named):
    w = RNG.random((3, 3))

    def fn(n, x):
        return collatz(lt, n), lt.fori_loop(0, n, lambda i, v: w @ v, x), (x[:, None] * w) @ w

    mapped = lt.vmap(fn)
    if named:
        inputs = [lt.placeholder("lanes", lt.int64), lt.placeholder(("lanes", 3))]
        mapped = lt.compile(inputs, mapped(*inputs))
    n, x = np.array([3, 1, 6]), RNG.random((3, 3))
    want = lane_by_lane(
        lambda n, x: (collatz(np, n), np.linalg.matrix_power(w, n) @ x, (x[:, None] * w) @ w), [n, x]
    )
    for size in (3, 0):
        assert_close(mapped(n[:size], x[:size]), tuple(each[:size] for each in want))


@pytest.mark.slow
def test_further_derivatives_of_diverging_lanes():
    w, xs = RNG.random((2, 2)), np.array([[0.2, 0.9], [-1.0, 2.0], [1.7, 1.9], [0.8, 1.1]])
    direction = RNG.random((2, 2))

    def total(w):
        return lt.vmap(lambda x: risky(lt, w, x))(xs).sum()

    def along(w, step=1e-4):
        ends = [sum(risky(np, w + sign * step * direction, x) for x in xs) for sign in (1, -1)]
        return (ends[0] - ends[1]) / (2 * step)

    np.testing.assert_allclose(lt.jvp(total, (w,), (direction,))[1], along(w), rtol=1e-6)
    curvature = differences(along, w, 1e-4)
    np.testing.assert_allclose(lt.jvp(lt.grad(total), (w,), (direction,))[1], curvature, atol=1e-5)
    np.testing.assert_allclose(
        lt.grad(lambda w: (lt.grad(total)(w) * direction).sum())(w), curvature, atol=1e-5
    )


def test_a_value_and_its_gradient_share_one_forward_loop():
    def fn(x):
        return lt.while_loop(lambda v: v < 9, lambda v: v * v, x, max_steps=8)

    x, mapped = np.array([2.0, 4.0, 10.0]), lt.vmap(lt.value_and_grad(fn))
    assert_close(mapped(x), (np.array([16.0, 16, 10]), np.array([32.0, 8, 1])))
    assert sum(node.op == "while_loop" for node in optimize(mapped.program(x)._computation.graph).nodes) == 2


@pytest.mark.slow
def test_checkpointed_gradients_with_branches_inside():
    def fn(xp, x, xs):
        def body(v, row):
            return loops_of(xp).cond(v > row, lambda: xp.sqrt(v - row), lambda: v + xp.sin(row * v)), v

        options = {"checkpoint": True} if xp is lt else {}
        return loops_of(xp).scan(body, x, xs, **options)[1].sum()

    x, xs = RNG.random(LANES), RNG.random((LANES, 11))
    want = [differences(lambda row, x=x: fn(np, x, row), row) for x, row in zip(x, xs, strict=True)]
    inside = lt.vmap(lt.grad(lambda *args: fn(lt, *args), 1))(x, xs)
    outside = lt.grad(lambda xs: lt.vmap(lambda *args: fn(lt, *args))(x, xs).sum())(xs)
    np.testing.assert_allclose([inside, outside], [want, want], rtol=1e-5, atol=1e-7)
