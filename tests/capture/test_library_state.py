"""State that lives in other libraries' objects."""

import array
import collections
import contextvars
import functools
import logging
import multiprocessing
import queue
import random
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lazytensor as lt

X = np.array([1.0, 2.0, 3.0])


def cleared_cache(jit):
    table = {"a": 1.0}
    look = functools.lru_cache(lambda key: table[key])
    f = jit(lambda x: x * look("a"))
    seen = [f(X)]
    table["a"] = 4.0
    seen.append(f(X))
    look.cache_clear()
    return [*seen, f(X)]


def changed_in_place(jit):
    line, numbers, raw = np.poly1d([1.0, 2.0]), array.array("d", [1, 2]), bytearray(b"ab")
    f = jit(lambda x: x * line(2.0) + numbers[1] + raw[0])
    seen = [f(X)]
    for owner in (line.coeffs, numbers, raw):
        owner[0] = owner[1] = 7
        seen.append(f(X))
    return seen


def inherited_counter(jit):
    class Base:
        calls = 0

    class Derived(Base):
        pass

    def count(x):
        for value in x:
            if value > 1:
                Derived.calls += 1

    jit(count)(X)
    return Base.calls, Derived.calls


def places_of_messages(jit):
    seen, logger, handler = [], logging.Logger("places"), logging.Handler()
    handler.emit = lambda x: seen.append((x.getMessage(), x.filename, x.funcName, x.lineno))
    logger.addHandler(handler)
    adapter = logging.LoggerAdapter(logger)

    @jit
    def step(x):
        logger.info("first %s", x[0])
        adapter.info("second %s", x[1])
        warnings.warn("third", stacklevel=1)

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        step(X)
        step(X + 1)
    return seen, [(x.filename, x.lineno) for x in caught]


def counted_and_reordered(jit):
    counts, recent = collections.Counter(), collections.OrderedDict(a=1, b=2, c=3)

    @jit
    def visit(x, key, last):
        counts.update(key + "a", total=x[0])
        counts.subtract({"b": 2})
        recent.move_to_end(key, last=last)

    calls = [("a", True), ("c", False), ("b", True), ("b", True)]
    return [(visit(X, *call), dict(counts), list(recent)) for call in calls]


def shuffled_by_a_kept_generator(jit):
    order, kept = [0, 1, 2, 3], {}

    @jit
    def reset(seed):
        kept["rng"] = random.Random(seed)
        kept["rng"].shuffle(order)

    return [(reset(seed), list(order), kept["rng"].random()) for seed in (1, 1, 2, 1)]


@pytest.mark.parametrize(
    "scenario",
    [
        cleared_cache,
        changed_in_place,
        inherited_counter,
        places_of_messages,
        counted_and_reordered,
        shuffled_by_a_kept_generator,
    ],
)
def test_state_is_seen_as_python_sees_it(same_story, scenario):
    same_story(scenario)


def through_a_result():
    stats = pytest.importorskip("scipy.stats")
    return lambda x: stats.gaussian_kde(x).evaluate(0.5)[0]


def through_a_method():
    box = contextvars.ContextVar("box", default=0.0)

    def f(x):
        for i in range(20):
            if x[i % 3] > 0:
                box.set(x[i % 3])
        return box.get() + x[0]

    return f


@pytest.mark.parametrize("make", [through_a_result, through_a_method])
def test_a_derivative_through_a_host_object_raises(make):
    assert_allclose(lt.jit(make())(X), make()(X))
    with pytest.raises(lt.LazyTensorError, match="no derivative"):
        lt.grad(make())(X)


def test_a_host_object_that_only_receives_values_leaves_derivatives_alone():
    box = queue.Queue()

    def f(x):
        for i in range(20):
            x = x * 1.1
            box.put(x[i % 3])
        return x.sum()

    assert_allclose(lt.grad(f)(X), [1.1**20] * 3)
    assert_allclose(lt.jvp(f, (X,), (X,))[1], 6 * 1.1**20)
    assert box.qsize() == 40


def polled(x, box, pipe):
    return x if box.empty() else x + box.get()


def drained(x, box, pipe):
    while not box.empty():
        x = x + box.get()
    return x


def refilled(x, box, pipe):
    box.put(x)
    return box.get()


def received(x, box, pipe):
    return x + pipe.recv() if pipe.poll() else x


@pytest.mark.parametrize("f", [polled, drained, refilled, received])
def test_tracing_does_not_wait_for_an_item_that_is_not_there(f):
    pipe, _other = multiprocessing.Pipe()
    with pytest.raises(lt.LazyTensorError, match="has no item to show"):
        lt.jit(f)(X, queue.Queue(), pipe)


@pytest.mark.parametrize("f", [polled, drained])
def test_a_queue_that_had_an_item_at_first_is_polled_at_each_call(f):
    box, compiled = queue.Queue(), lt.jit(f)
    box.put(1.0)
    assert_allclose(compiled(X, box, None), X + 1)
    assert_allclose(compiled(X, box, None), X)
    box.put(5.0)
    assert_allclose(compiled(X, box, None), X + 5)
    assert box.empty()
