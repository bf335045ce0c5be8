import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lazytensor as lt


@pytest.fixture(autouse=True)
def on_numpy(monkeypatch):
    """The front end ends at the graph, so no kernel matters."""
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "numpy")


def assert_same(got, wanted):
    if isinstance(wanted, list | tuple | dict):
        assert type(got) is type(wanted) and len(got) == len(wanted)
        for key in wanted if isinstance(wanted, dict) else range(len(wanted)):
            assert_same(got[key], wanted[key])
    elif isinstance(wanted, np.ndarray | np.generic | int | float | complex):
        assert not isinstance(got, lt.Tensor)
        assert (np.shape(got), np.asarray(got).dtype) == (np.shape(wanted), np.asarray(wanted).dtype)
        assert_allclose(got, wanted, rtol=1e-6 if np.asarray(wanted).dtype == np.float32 else 1e-12)
    elif hasattr(wanted, "__dict__"):
        assert_same(vars(got), vars(wanted))
    else:
        assert got == wanted


def outcome(function, args):
    args = copy.deepcopy(args)
    try:
        return function(*args), args
    except (lt.LazyTensorError, TypeError):
        raise
    except Exception as error:
        return type(error).__name__


@pytest.fixture
def agrees():
    """Hold one compiled function against Python, on each tuple of arguments, and give it."""

    def check(function, *calls):
        compiled = lt.jit(function)
        for args in calls:
            assert_same(outcome(compiled, args), outcome(function, args))
        return compiled

    return check


@pytest.fixture
def same_story():
    """A scenario observes the same with `lt.jit` as with no compiler."""
    return lambda scenario: assert_same(scenario(lt.jit), scenario(lambda function: function))
