"""Programs that the random Python programs showed to be wrong."""

import inspect
import math

import numpy as np
import pytest

from tests.fuzz.python import compare, writer

FOUND = []


def found(function):
    FOUND.append(function)
    return function


@found
def fixed_index_of_a_run_time_length_in_try(x, y, m, t, n):
    try:
        t += x[x > 1.0][0]
        y[:n][5] = 1.0
    except IndexError:
        t *= 2.0
    return t, n, y


@found
def a_list_is_unchanged_by_what_raises(x, y, m, t, n):
    found = [v for v in x if v > 1]
    try:
        found[n - 4] = t
        t += found.pop()
    except IndexError:
        t *= 2.0
    try:
        t += found.pop()
    except IndexError:
        t *= 3.0
    return t + sum(found), len(found), y


@found
def a_generator_after_what_may_raise(x, y, m, t, n):
    try:
        x[int(9 * t)] += sum(y[i] for i in range(10)) + sum(map(abs, (v for v in y))) + max(enumerate(y))[0]
        t += x[n + 3] + sum([2 * v for v in y])
    except IndexError:
        t *= 2.0
    return t + x.sum(), n, y


@found
def finally_runs_after_a_raise(x, y, m, t, n):
    try:
        assert t < 0, "no luck"
    finally:
        y[n] = 0.25
        print(n)
    return t, n, y


@found
def finally_keeps_the_exception_past_a_handler_of_its_own(x, y, m, t, n):
    try:
        try:
            t += y[n + 3]
        finally:
            try:
                t += x[n + 6]
            except IndexError:
                t += 1
    except IndexError:
        t *= 3.0
    return t, n, y


@found
def finally_replaces_the_exception(x, y, m, t, n):
    try:
        try:
            t += y[n + 3]
        finally:
            if x[0] > 0:
                raise ValueError("bad")
    except IndexError:
        t *= 3.0
    except ValueError:
        t *= 5.0
    return t, n, y


@found
def a_context_manager_is_left_after_a_raise(x, y, m, t, n):
    class Noting:
        def __enter__(self):
            pass

        def __exit__(self, *error):
            y[0] = 0.5

    with Noting():
        assert t < 0, "no luck"
    return t, n, y


@found
def strict_zip_raises_at_its_end(x, y, m, t, n):
    try:
        for a, b in zip(x[:n], y[:4], strict=True):
            t += a * b
    except ValueError:
        t += 2.0
    for a, b in zip(x[:9], y, strict=True):
        t += a * b
        if a > 0:
            break
    return t, n, y


@found
def each_step_raises_with_a_traced_message(x, y, m, t, n):
    for _ in range(11):
        raise ValueError(f"bad {n}")


@found
def an_item_of_an_empty_list_is_assigned(x, y, m, t, n):
    empty = []
    try:
        empty[n] = t
    except IndexError:
        t += 1
    return t + len(empty), n, y


@found
def a_merged_exception_keeps_its_work_in_the_branch(x, y, m, t, n):
    x[2] = 0.0
    if n:
        raise KeyError("gone")
    try:
        if math.sqrt(dice.random()):  # noqa: F821
            raise ValueError("bad")
    except ValueError:
        pass
    x[n:n] = 1
    return t, n, y


@found
def the_message_of_an_assert_that_holds_is_not_computed(x, y, m, t, n):
    model.k = 0.5  # noqa: F821
    assert t < 9, rng.normal()  # noqa: F821
    assert t < 9, x[n + 20]
    return t, n, y


@found
def a_write_before_an_assert_that_unrolling_decides(x, y, m, t, n):
    global RATE
    RATE = 0.125
    count = 0
    while 10:
        count += 1
        assert count != 2, "no luck"


@found
def finally_may_replace_or_drop_a_sure_exception(x, y, m, t, n):
    try:
        try:
            y[10]
        finally:
            if x[0] > 0.2:
                raise ValueError("bad")
    except IndexError:
        t *= 3.0
    except ValueError:
        t *= 5.0
    try:
        try:
            raise KeyError("gone")
        finally:
            if n > 5:
                return t, n, y  # noqa: B012
    except KeyError:
        return t + 1, n, y


@found
def an_unused_quotient_of_ints_raises(x, y, m, t, n):
    7 // (int(n) - 7)
    return t, n, y


@found
def a_generator_sees_what_its_consumer_writes(x, y, m, t, n):
    a = np.sin(np.arange(1.0, 11.0))
    for _ in (e for e in a if e > 0.25):
        a[3] += 1
    return t + a @ x, n, y


@found
def a_name_that_no_step_binds_keeps_its_value(x, y, m, t, n):
    def least(a):
        for _ in zip(a, a, strict=True):
            pass
        return 0.1

    k, a = 0, np.where(x > -0.7, x, -0.7)
    box = Box(1.1, 0, np.where(x > t, x, 0.5))  # noqa: F821
    try:
        for v in m @ x[:3]:
            for i, e in enumerate(a):
                if 0.1 * t > least(a):
                    found = [0.1, y[i] + v]
                    x = box.w[::-1] - e
                    found.append(y[i])
                else:
                    t = 0.3
                k += 0
            y += 1.1 * a.copy()
    except LookupError:
        pass
    return x.sum(), n, y


@pytest.mark.parametrize("mode", ["jit", "grad", "jvp"])
@pytest.mark.parametrize("function", FOUND)
def test_it_agrees_with_python(function, mode, tmp_path, monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "numpy")
    text = inspect.getsource(function).removeprefix("@found\n")
    source = f"{writer.HEAD}{writer.STATE}{text}f = {function.__name__}\ndef between(call): pass\n"
    assert compare.compare(source, tmp_path, mode) == ("passed", "", "")
