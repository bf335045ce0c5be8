"""Threads whose compiled calls change the same state."""

import collections
import queue
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

import lazytensor as lt

JOBS = 12


def slowly(k):
    """It gives 1, after long enough for another thread to start its own call."""
    x = 0.1
    for _ in range(100_000):
        x = np.sin(x) + k
    return x / x


def count(s, i, k):
    s.n += slowly(k)


def enqueue(s, i, k):
    s.queue.append(slowly(k))


def by_item(s, i, k):
    s.items[i] = slowly(k)


def by_row(s, i, k):
    for t in range(12):
        s.columns[i, t] = slowly(k + t) / 12


def reshaped(s, i, k):
    s.rows.reshape(-1, 2, 2)[i, 0] = slowly(k) / 2


@pytest.mark.filterwarnings("ignore:enqueue was retraced")
@pytest.mark.parametrize("work", [count, enqueue, by_item, by_row, reshaped])
def test_no_call_undoes_another(work, monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "c")
    s = SimpleNamespace(n=0.0, queue=collections.deque(), items=[0.0] * JOBS)
    s.columns, s.rows = np.zeros((JOBS, 12), order="F"), np.zeros((JOBS, 4))
    compiled = lt.jit(work)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda i: compiled(s, np.int64(i), 1.0 + i), range(JOBS)))
    assert np.isclose(s.n + sum(s.queue) + sum(s.items) + s.columns.sum() + s.rows.sum(), JOBS)


def test_an_item_that_is_appended_during_a_call_stays():
    inbox, started, appended = [1.0, 2.0], queue.Queue(), queue.Queue()

    @lt.jit
    def take(x):
        first = inbox.pop(0)
        started.put(None)
        appended.get(timeout=20)
        return first * x

    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(take, 3.0)
        started.get(timeout=20)
        inbox.append(7.0)
        appended.put(None)
        assert (job.result(), inbox) == (3, [2, 7])


def test_a_call_that_waits_for_another_takes_no_turn():
    s, signals = SimpleNamespace(n=0.0), queue.Queue()

    @lt.jit
    def wait(x):
        s.n += x
        signals.get(timeout=20)

    @lt.jit
    def wake(x):
        s.n += x
        signals.put(None)

    with ThreadPoolExecutor(2) as pool:
        jobs = [pool.submit(wait, 1.0), pool.submit(wake, 1.0)]
        assert [job.result() for job in jobs] == [None, None]


def test_a_refusal_leaves_no_lock_held():
    lock, total = threading.Lock(), np.zeros(2)

    @lt.jit
    def add(x):
        with lock:
            total[:] += x

    with pytest.raises(lt.LazyTensorError, match="Take the lock around the call"):
        add(np.ones(2))
    assert not lock.locked()
