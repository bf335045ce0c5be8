import itertools
import pickle

import numpy as np
import pytest

import lazytensor as lt
from lazytensor.tensor.effects import formatted, host_call, joined, performed, raise_error, text

X = np.arange(1.0, 4.0)


def branch(condition, yes, value):
    return lt.cond(condition, yes, lambda x: x, value)


def test_calls_are_made_in_order_at_every_call_with_pythons_values(backend):
    seen = []

    @lt.jit
    def f(x, rate):
        for value in (x, x.sum(), rate, {"b": [x * 1j], "a": 3}, "same", "same"):
            host_call(seen.append, (value,))
        x[0] = 7

    for rate in (0.5, 2.0, 3.0):
        seen.clear()
        assert f(x := X.copy(), rate) is None and x[0] == 7
        assert repr(seen) == repr([X, X.sum(), rate, {"b": [X * 1j], "a": 3}, "same", "same"])


def test_calls_in_loops_and_branches(backend):
    seen = []

    def step(i, x):
        host_call(seen.append, ("step",))
        return branch(i % 2 == 1, lambda y: host_call(seen.append, (i,)) or y, x)

    lt.jit(lambda x: lt.fori_loop(0, 4, step, x))(X)
    assert seen == ["step", "step", 1, "step", "step", 3]


def test_results_of_several_types(backend):
    def outside(x):
        return {"n": int(x[0]), "z": x * 1j, "none": np.zeros(0), "word": "ok", "s": np.float32(x[1])}

    f = lt.jit(lambda x: host_call(outside, (x,), None, outside(X)))
    for x in (X, 2 * X):
        np.testing.assert_equal(f(x), outside(x))


def test_a_result_of_another_type_raises(backend):
    f = lt.jit(lambda x: host_call(lambda v: v[v > 0], (x,), None, X))
    f(X)
    with pytest.raises(lt.LazyTensorError, match=r"test_host_calls.py:\d+.*float64\[1\].*float64\[3\]"):
        f(X - 2)


def test_writes_to_arguments():
    def f(x, declared):
        x = -x
        host_call(np.ndarray.sort, (x,), writes=[x] if declared else [])
        return x

    assert lt.jit(f)(X, True).tolist() == [-3, -2, -1]
    with pytest.raises(lt.LazyTensorError, match="wrote to an array"):
        lt.jit(f)(X, False)


def test_equal_graphs_keep_their_own_callables():
    functions = [lt.jit(lambda x, k=k: x + host_call(lambda: k, (), None, 0)) for k in (1, 2)]
    assert [f(X)[0] for f in functions] == [2, 3]


def counted(counter):
    def f(x):
        return lt.fori_loop(
            0, 3, lambda i, y: np.sin(y) * host_call(lambda: next(counter), (), None, 0), x
        ).sum()

    return f


def slope(x, factors):
    total = np.ones_like(x)
    for factor in factors:
        total, x = total * np.cos(x) * factor, np.sin(x) * factor
    return total


def test_derivatives_make_each_call_once(backend):
    counter = itertools.count(1)
    f = counted(counter)
    np.testing.assert_allclose(lt.grad(f)(X), slope(X, [1, 2, 3]))
    np.testing.assert_allclose(lt.jvp(f, (X,), (np.ones(3),))[1], slope(X, [4, 5, 6]).sum())
    back = lt.vjp(f, X)[1]
    lt.vjp(f, X)
    for _ in range(2):
        np.testing.assert_allclose(back(1.0)[0], slope(X, [7, 8, 9]))
    expected = (slope(X + 1e-6, [13, 14, 15]) - slope(X - 1e-6, [13, 14, 15])) / 2e-6
    np.testing.assert_allclose(np.diag(lt.hessian(f)(X)), expected, rtol=1e-4)
    assert next(counter) == 16


def test_a_call_on_lazy_arrays_makes_its_effects_at_once():
    counter = itertools.count(1)
    x = lt.asarray(X)
    y = lt.jit(counted(counter))(x)
    assert next(counter) == 4
    np.testing.assert_allclose(lt.gradients(y, x).numpy(), slope(X, [1, 2, 3]))
    assert next(counter) == 5


def test_a_derivative_through_a_call_needs_a_rule(backend):
    def cube(x):
        return host_call(lambda v: v**3, (x,), None, x)

    with pytest.raises(lt.LazyTensorError, match=r"test_host_calls.py:\d+.*custom_vjp"):
        lt.grad(lambda x: cube(x).sum())(X)
    with pytest.raises(lt.LazyTensorError, match="custom_vjp"):
        lt.jvp(cube, (X,), (X,))
    ruled = lt.custom_vjp(cube)
    ruled.defvjp(
        lambda x: (ruled(x), x), lambda x, g: (host_call(lambda v, w: 3 * v**2 * w, (x, g), None, x),)
    )
    np.testing.assert_allclose(lt.grad(lambda x: ruled(x).sum())(X), 3 * X**2)
    np.testing.assert_allclose(lt.jacobian(ruled)(X), np.diag(3 * X**2))


def test_vmap_runs_lane_after_lane(backend):
    seen = []

    def f(x):
        host_call(seen.append, (x,))
        host_call(seen.append, ("end",))
        return x * host_call(lambda: len(seen), (), None, 0)

    assert lt.vmap(f)(X).tolist() == [2, 8, 18]
    assert seen == [1, "end", 2, "end", 3, "end"]


def test_reports_list_calls_and_files_refuse_them(tmp_path):
    seen = []
    program = lt.jit(lambda x: lt.fori_loop(0, 2, lambda i, y: host_call(seen.append, (i,)) or y, x)).program(
        X
    )
    assert "calls    list.append, as a host step" in program.explain()
    assert "(calls list.append)" in program.profile(X)
    assert seen == [0, 1]
    for keep in (program.save, program.export_c, lambda _: pickle.dumps(program)):
        with pytest.raises(lt.LazyTensorError, match=r"test_host_calls.py:\d+.*cannot carry.*list.append"):
            keep(tmp_path / "kept")


class OutOfRange(Exception):
    def __init__(self, index, *, size):
        super().__init__(joined(["index ", formatted(index, None, "03d")]))
        self.size = size


def test_a_raise_comes_before_the_work_that_it_guards(backend):
    @lt.jit
    def f(x, i):
        branch(i >= 3, lambda _: raise_error(OutOfRange(i, size=x.sum())), None)
        return x[i]

    assert f(X, np.int64(1)) == 2
    with pytest.raises(OutOfRange) as caught:
        f(X, np.int64(12))
    assert (str(caught.value), caught.value.size) == ("index 012", 6)


def test_text_has_the_values_of_its_moment(capsys):
    @lt.jit
    def f(x):
        x = x.copy()
        line = text(str.__mod__, "%s %.1f", (x, x[1])) + text("{a!r:>4}".format, a=x.size).upper()
        x[0] = 0
        host_call(print, (line, formatted([x], "r")), {"sep": "|"})
        with pytest.raises(AttributeError):
            _ = line.shape

    f(X)
    assert capsys.readouterr().out == "[1. 2. 3.] 2.0   3|[array([0., 2., 3.])]\n"


def test_unread_work_is_performed_and_can_be_saved(tmp_path):
    f = lt.jit(lambda x, i: performed(x[i]) or x)
    f.program(X, np.int64(0)).save(tmp_path / "f.lt")
    for each in (f, lt.load(tmp_path / "f.lt")):
        assert each(X, np.int64(0)).tolist() == X.tolist()
        with pytest.raises(IndexError):
            each(X, np.int64(3))


def test_a_callable_may_raise_or_call_the_function_again(backend):
    def again(n):
        if n < 0:
            raise KeyboardInterrupt
        return int(f(n - 1)) if n else 0

    f = lt.jit(
        lambda n: lt.fori_loop(0, 2, lambda i, total: total + host_call(again, (n,), None, 0), np.int64(1))
    )
    for _ in range(2):
        assert f(np.int64(2)) == 7
        with pytest.raises(KeyboardInterrupt):
            f(np.int64(-1))
