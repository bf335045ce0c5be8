"""A handler catches what Python would have raised, and no error that only tracing causes."""

import contextlib
import weakref

import numpy as np
import pytest

import lazytensor as lt
from lazytensor.capture import operators

X = np.arange(3.0)


class Swallowing:
    def __enter__(self):
        pass

    def __exit__(self, *error):
        return True


def by_except(work, x):
    try:
        return work(x)
    except Exception:
        return -x


def by_suppress(work, x):
    with contextlib.suppress(Exception):
        return work(x)
    return -x


def by_exit(work, x):
    with Swallowing():
        return work(x)
    return -x


def in_a_branch(work, x):
    return by_except(lambda x: work(x) if x[1] > 0 else x, x)


HANDLERS = pytest.mark.parametrize("handled", [by_except, by_suppress, by_exit, in_a_branch])


@HANDLERS
def test_a_trial_that_fails_for_want_of_an_earlier_call(handled):
    table, key = weakref.WeakKeyDictionary(), Swallowing()

    def work(x):
        table[key] = 2.0
        return x * table[key]

    with pytest.raises(lt.LazyTensorError, match="raised KeyError when it was traced, but not now"):
        lt.jit(lambda x: handled(work, x))(X)


@HANDLERS
def test_a_call_that_fails_in_the_run_too_is_handled(handled, agrees):
    table, key, missing = weakref.WeakKeyDictionary(), Swallowing(), Swallowing()

    def work(x):
        table[key] = 2.0
        return x * table[missing]

    agrees(lambda x: handled(work, x), (X,), (X + 1,))


@HANDLERS
@pytest.mark.parametrize(("bug", "kind"), [("None.node", AttributeError), ("assert False", AssertionError)])
def test_a_bug_in_the_compiler(handled, bug, kind, monkeypatch):
    exec(f"def broken(*args): {bug}", vars(operators), planted := {})
    monkeypatch.setattr(operators, "contains", planted["broken"])
    with pytest.raises(kind):
        lt.jit(lambda x: handled(lambda x: x * (1 in [1]), x))(X)


@HANDLERS
@pytest.mark.parametrize(
    "work",
    [lambda x: x.missing, lambda x: float(None), lambda x: None.size, lambda x: len(x[0]), lambda x: {}[1]],
)
def test_the_programs_own_mistakes_are_handled(handled, work, agrees):
    agrees(lambda x: handled(work, x), (X,))
