"""scan, fori_loop, while_loop and cond, against plain Python loops."""

import dataclasses
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import lazytensor as lt
from lazytensor import backends
from lazytensor.graph import dot
from lazytensor.passes import pipeline

RANDOM = np.random.default_rng(0)
XS, W = RANDOM.normal(size=(7, 3)), RANDOM.normal(size=(3, 3))


@pytest.fixture(params=["numpy", "c"])
def backend(request, monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", request.param)


@pytest.fixture
def on_numpy(monkeypatch):
    """For what is decided while tracing, and so is the same on every backend."""
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "numpy")


class Plain:
    """The four functions as Python would run them."""

    @staticmethod
    def scan(body, init, xs=None, length=None, reverse=False, checkpoint=False):
        order = range(len(lt.tree.leaves(xs)[0]) if length is None else length)
        carry, rows = init, {}
        for i in reversed(order) if reverse else order:
            carry, rows[i] = body(carry, lt.tree.map(lambda x, i=i: x[i], xs))
        return carry, lt.tree.map(lambda *row: np.stack(row), *[rows[i] for i in order])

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
        return (yes if pred else no)(*args)


def assert_same(found, expected):
    assert lt.tree.structure(found) == lt.tree.structure(expected)
    for a, b in zip(lt.tree.leaves(found), lt.tree.leaves(expected), strict=True):
        tolerance = 1e-5 if a.dtype == np.float32 else 1e-11
        np.testing.assert_allclose(a, np.asarray(b), rtol=tolerance, atol=tolerance, strict=True)


def agrees(program, *calls):
    compiled = lt.jit(lambda *args: program(lt, *args))
    for args in calls:
        assert_same(compiled(*args), program(Plain, *args))


@dataclasses.dataclass
class State:
    position: object
    steps: object


def test_scan_over_nested_values(backend):
    def program(loops, xs, w):
        def body(carry, x):
            state = carry["state"]
            moved = np.tanh(w @ state.position + x["push"]) * x["scale"][0]
            return {"state": State(moved, state.steps + 1), "none": None}, (moved.sum(), [state.position])

        init = {"state": State(xs[0], 0), "none": None}
        sequences = {"push": xs, "scale": (xs[::-1, 1],)}
        return [
            loops.scan(body, init, sequences),
            loops.scan(body, init, sequences, length=7, reverse=True, checkpoint=True),
            loops.scan(lambda pair, _: ((pair[1], pair[0] + pair[1]), pair[0]), (0, 1), length=20),
        ]

    agrees(program, (XS, W))


def test_run_time_bounds(backend):
    def program(loops, lo, hi, xs):
        return loops.fori_loop(lo, hi, lambda i, total: total / 2 + i * xs[i], xs[0])

    bounds = [(0, 7), (2, 5), (-3, 2), (4, 4), (100, 50), (2**62 + 1, -(2**62))]
    agrees(program, *[(np.int64(lo), np.int64(hi), XS) for lo, hi in bounds])
    with pytest.raises(IndexError):
        lt.jit(lambda *args: program(lt, *args))(np.int64(0), np.int64(8), XS)


def test_loops_and_branches_nest(backend):
    def program(loops, starts):
        def collatz(state):
            n, steps = state
            return loops.cond(n % 2 == 0, lambda: n // 2, lambda: 3 * n + 1), steps + 1

        def body(longest, start):
            _, steps = loops.while_loop(lambda state: state[0] != 1, collatz, (start, 0))
            triangle = loops.fori_loop(0, steps, lambda i, total: total + i * start + longest, 0)
            return np.maximum(longest, steps), triangle

        return loops.scan(body, 0, starts)

    agrees(program, (np.array([6, 1, 27, 7]),))


def test_large_carries_that_swap(backend):
    def program(loops, u):
        def step(_, state):
            before, u = state
            return u, 2 * u - before + 0.1 * (np.roll(u, 1, 0) + np.roll(u, -1, 1) - 2 * u)

        return loops.fori_loop(0, 5, step, (u, u))

    agrees(program, (RANDOM.normal(size=(150, 130)),))


def test_what_does_not_run_raises_nothing(backend):
    def program(i, xs):
        safe = lt.cond(i < 7, lambda: xs[i], lambda: -xs[0])
        never = lt.fori_loop(i, 7, lambda _, total: total + xs[i], xs[1])
        empty, rows = lt.scan(lambda total, x: (total + xs[i], x), xs[2], xs[:0])
        unused, _ = lt.scan(lambda total, x: (total + x, xs[i]), xs[3], xs[:1])
        return safe, never, empty, rows, unused

    assert_same(lt.jit(program)(np.int64(9), XS), (-XS[0], XS[1], XS[2], XS[:0], XS[3] + XS[0]))


def test_an_untaken_branch_does_not_check_an_index_that_is_data(on_numpy):
    def lookup(i, xs):
        return lt.cond(i < 7, lambda i, xs: xs[i], lambda i, xs: -xs[0], i, xs)

    assert_same(lookup(np.int64(9), XS), -XS[0])
    assert_same(lookup(lt.asarray(9), lt.asarray(XS)).numpy(), -XS[0])
    assert_same(lookup(np.int64(2), XS), XS[2])
    with pytest.raises(IndexError):
        lookup(np.int64(-9), XS)


def test_max_steps(backend):
    doubled = lt.jit(lambda limit: lt.while_loop(lambda x: x < limit, lambda x: x * 2, 1.0, max_steps=4))
    assert [doubled(limit) for limit in (0.0, 5.0, 16.0)] == [1, 8, 16]
    with pytest.raises(lt.LazyTensorError, match="more than max_steps=4"):
        doubled(17.0)
    assert doubled(2.0) == 2


def test_python_numbers_promote_as_in_a_python_loop(on_numpy):
    def program(loops, x, small):
        return [
            loops.fori_loop(0, 3, lambda i, total: total + x[i], 0),
            loops.fori_loop(1, 4, lambda i, y: y + 0.1 * i + i / 2, x),
            loops.fori_loop(0, 3, lambda i, total: total + small[i] * i, 0),
            loops.fori_loop(0, 3, lambda i, pair: (pair[0] + x[i], pair[1] + pair[0]), (0.0, 0)),
            loops.fori_loop(0, 3, lambda i, t: t + 0.5, 0) * x,
            loops.fori_loop(0, 3, lambda i, n: n + (small < i * 200).sum(), 0),
            loops.cond(x[0] > 0, lambda: x[1], lambda: 0),
        ]

    agrees(program, (np.array([1, 2, 4], np.float32), np.array([3, 5, 7], np.int8)))
    with pytest.raises(OverflowError, match="out of bounds for int8"):
        lt.fori_loop(126, 129, lambda i, total: total + i, np.int8(0))


def test_results_are_arrays_or_tensors_as_the_arguments_are(on_numpy):
    def body(total, x):
        return total + x, total

    expected = Plain.scan(body, 0.0, XS[:, 0])
    found = lt.scan(body, 0.0, XS[:, 0])
    assert (type(found[0]), type(found[1])) == (np.float64, np.ndarray)
    assert_same(found, expected)
    recorded = lt.scan(body, 0.0, lt.asarray(XS[:, 0]))
    assert all(isinstance(x, lt.Tensor) for x in recorded)
    assert_same(lt.evaluate(*recorded), expected)
    untouched = lt.fori_loop(0, 0, lambda i, x: x, XS)
    assert_same(untouched, XS)
    assert not np.shares_memory(untouched, XS)
    assert lt.cond(False, lambda: 1 / 0, lambda: "only this is called") == "only this is called"


def test_a_loop_on_arrays_that_uses_a_placeholder_is_recorded(on_numpy):
    rate, start = lt.placeholder((), name="rate"), np.ones(2)
    grown = lt.fori_loop(0, 3, lambda i, x: x * rate, start)
    start[:] = 0
    assert_same(lt.compile([rate], grown)(2.0), np.full(2, 8.0))


def test_transformed_functions_in_a_lazy_body(on_numpy):
    def body(i, x):
        return x - 0.1 * lt.grad(lambda y: (y * y * i).sum())(x) + lt.jit(lambda v: v * x)(XS[1])

    expected = Plain.fori_loop(0, 4, lambda i, x: x - 0.2 * x * i + XS[1] * x, XS[0])
    assert_same(lt.fori_loop(0, 4, body, XS[0]), expected)


def test_a_change_to_an_array_that_a_body_names_is_seen(on_numpy):
    table = np.ones(2)

    def body(i, total):
        return total + table.sum()

    summed = lt.jit(lambda x: lt.fori_loop(0, 3, body, x))
    assert summed(0.0) == 6
    table[0] = 2
    assert summed(0.0) == 9


def test_named_sizes(backend):
    def program(loops, xs):
        rows = loops.scan(lambda total, x: (total + x, total), np.zeros(3), xs, reverse=True)
        centred = loops.fori_loop(
            0, 2, lambda i, x: loops.cond(i > 0, lambda: x - x.mean(axis=0), lambda: x * 2), xs
        )
        return rows, centred, loops.fori_loop(0, xs.shape[0], lambda i, total: total + xs[i, 0], 0.0)

    xs, other = lt.placeholder(("n", 3)), lt.placeholder(("m", 3))
    compiled = lt.compile([xs], program(lt, xs))
    assert_same(compiled(XS), program(Plain, XS))
    assert_same(lt.compile([other], compiled(other))(XS), program(Plain, XS))


def test_a_body_may_update_its_carry(on_numpy):
    def program(loops, x):
        def body(i, state):
            alias = state["x"]
            state["x"] += i
            state["x"] *= 0.5
            state["count"] += 1
            state["total"] += alias.sum()
            return state

        def plain(i, y):
            y += x
            return y

        init = {"x": x.copy(), "count": 0, "total": x[0]}
        return loops.fori_loop(0, 3, body, init), loops.fori_loop(0, 3, plain, x.copy()), x

    agrees(program, (XS[0],))


def test_a_body_writes_to_carries_but_not_to_rows():
    def with_view(i, x):
        head = x[:1]
        x += 1
        return x + head

    def of_outer_carry(i, outer):
        def inner(j, y):
            outer[0] += y
            return y

        lt.fori_loop(0, 2, inner, XS[0])
        return outer

    def of_row(total, x):
        x += 1
        return total, x

    assert_same(lt.fori_loop(0, 2, of_outer_carry, [XS[0]]), [5 * XS[0]])
    with pytest.raises(lt.LazyTensorError, match="read-only"):
        lt.scan(of_row, 0, XS)
    assert_same(lt.fori_loop(0, 2, with_view, XS[0]), with_view(1, with_view(0, XS[0].copy())))


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        (lambda x: {"a": (x[:2], 0)}, r"carry\['a'\]\[0\] is float64\[3\] before .* float64\[2\] after"),
        (lambda x: {"a": (x.astype("f4"), 0)}, r"carry\['a'\]\[0\] is float64\[3\] .* float32\[3\]"),
        (lambda x: {"a": (x, x)}, r"carry\['a'\]\[1\] is a Python int .* float64\[3\]"),
        (lambda x: {"a": (x, "text")}, r"carry\['a'\]\[1\] is a Python int .* 'text'"),
        (lambda x: {"a": [x, 0]}, r"carry\['a'\] is nested as \[\*, \*\]"),
        (lambda x: {"a": (x, (0, 0))}, r"carry\['a'\]\[1\] is no longer one value"),
        (lambda x: None, "None after"),
    ],
)
def test_a_changed_carry_is_named(changed, message):
    with pytest.raises(TypeError, match=rf"test_loops.py:\d+: the body of fori_loop .*{message}"):
        lt.fori_loop(0, 2, lambda i, carry: changed(carry["a"][0]), {"a": (XS[0], 0)})


def keep(carry, x):
    return carry, x


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: lt.scan(keep, 0), ValueError, "needs xs or length"),
        (lambda: lt.scan(keep, 0, (XS, W)), ValueError, r"7 for xs\[0\], 3 for xs\[1\]"),
        (lambda: lt.scan(keep, 0, XS, length=6), ValueError, "6 for length, 7 for xs"),
        (lambda: lt.scan(keep, 0, [1.0, 2.0]), ValueError, r"xs\[0\] is a scalar"),
        (lambda: lt.scan(keep, 0, "text"), TypeError, "xs must be an array"),
        (lambda: lt.scan(keep, 0, length=-1), ValueError, "length must be from 0"),
        (lambda: lt.scan(keep, 0, length=2.0), TypeError, "length must be an integer"),
        (lambda: lt.scan(lambda c, x: c, 0, XS), TypeError, r"pair \(carry, y\)"),
        (lambda: lt.scan(lambda c, x: (c, "text"), 0, XS), TypeError, "y must be an array"),
        (lambda: lt.scan(XS, 0, XS), TypeError, "expected a function"),
        (lambda: lt.fori_loop(0, 2.0, keep, 0), TypeError, "hi must be an integer"),
        (lambda: lt.fori_loop(0, 2, lambda i, n: n + 0.5, np.int64(0)), TypeError, "int64.* float64"),
        (lambda: lt.while_loop(lambda x: x > 0, abs, XS), TypeError, r"one bool.*\.any\(\)"),
        (lambda: lt.while_loop(lambda x: None, abs, XS), TypeError, "one bool"),
        (lambda: lt.while_loop(bool, abs, 0, max_steps=-1), ValueError, "max_steps must be"),
        (lambda: lt.cond(XS > 0, abs, abs, 1.0), TypeError, "must be a scalar"),
        (lambda: lt.cond(np.True_, lambda: [XS], lambda: [W]), TypeError, r"result\[0\] is float64\[7, 3\]"),
        (lambda: lt.cond(np.True_, lambda: W, lambda: W > 0), TypeError, r"bool\[3, 3\] from the second"),
        (lambda: lt.cond(np.True_, lambda: W, lambda: (W, W)), TypeError, "branches of cond must agree"),
    ],
)
def test_mistakes(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_the_trip_count_compiles_nothing_new():
    def run(steps):
        assert lt.fori_loop(0, steps, lambda i, total: total + i, 0) == steps * (steps - 1) // 2
        assert lt.scan(lambda total, x: (total + x, total), 0.0, np.ones(steps))[0] == steps

    run(5_000)
    compiled = lt.cache.info().compiled
    run(6_001)
    run(300_000)
    assert lt.cache.info().compiled == compiled


def test_a_loop_built_again_is_not_scheduled_again(on_numpy, monkeypatch):
    prepared, optimize = [], pipeline.optimize
    monkeypatch.setattr(pipeline, "optimize", lambda *args: prepared.append(args) or optimize(*args))

    def run(loops, rate, shift, function=np.sin):
        return loops.fori_loop(0, 11, lambda i, x: function(x) * rate + shift, rate)

    for rate in (0.5, 1.0, 0.25):
        assert_same(run(lt, rate, np.float64(rate)), run(Plain, rate, np.float64(rate)))
    assert len(prepared) == 1
    assert_same(run(lt, 0.5, XS[0, 0], np.cos), run(Plain, 0.5, XS[0, 0], np.cos))
    assert len(prepared) == 2


def test_a_lazy_loop_is_tiny_by_its_total_work(monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "auto")
    prepared, prepare = [], backends.prepare
    monkeypatch.setattr(backends, "prepare", lambda *args: prepared.append(args) or prepare(*args))
    for steps, expected in ((10, 0), (100_000, 1)):
        assert float(lt.fori_loop(0, steps, lambda i, x: x + 1.0, lt.asarray(0.0))) == steps
        assert len(prepared) == expected


def test_bodies_are_drawn_as_boxes():
    def body(total, x):
        return lt.while_loop(lambda y: y > 1, lambda y: y / 2, total + x), np.sin(x)

    text = lt.Graph(lt.scan(body, 0.0, lt.asarray(XS[:, 0]), reverse=True)).to_dot()
    assert text.count("subgraph cluster") == 2
    picture = dot.draw(text, "svg").decode()
    assert all(word in picture for word in ("7 steps, in reverse", "while_loop", "divide", "stacked"))


INTERRUPTED = """
import signal
import numpy as np
import lazytensor as lt

signal.signal(signal.SIGINT, signal.default_int_handler)

def count(limit, x):
    return lt.while_loop(lambda s: s[0] != limit, lambda s: (s[0] + 1, np.cos(s[1])), (0.0, x))

def nested(limit, x):
    return lt.fori_loop(0, 3, lambda i, s: count(limit, s[1]), (0.0, x))

function, x = lt.jit({function}), np.ones({size})
function(2.0, x)
try:
    print("running", flush=True)
    function(-1.0, x)
except KeyboardInterrupt:
    print("stopped", flush=True)
print(function(3.0, x)[0])
"""


@pytest.mark.parametrize(
    ("function", "size"),
    [
        ("count", 2),
        pytest.param("nested", 2, marks=pytest.mark.slow),
        pytest.param("count", 500_000, marks=pytest.mark.slow),
        ("nested", 500_000),
    ],
)
def test_ctrl_c_stops_an_endless_loop(function, size):
    command = [sys.executable, "-c", INTERRUPTED.format(function=function, size=size)]
    environment = {**os.environ, "PYTHONPATH": str(Path(lt.__file__).parents[1])}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as child:
        try:
            assert child.stdout.readline() == "running\n"
            time.sleep(0.3)  # into the loop
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=30)[0] == "stopped\n3.0\n"
        finally:
            child.kill()


def test_a_step_may_search_an_empty_array(monkeypatch):
    def walk(x):
        total = 0.0
        for value in x:
            total = total / 2 + value + np.searchsorted(np.empty(0), total)
        return total

    monkeypatch.setenv("LAZYTENSOR_BACKEND", "c")
    assert lt.jit(walk)(np.arange(20.0)) == walk(np.arange(20.0))
