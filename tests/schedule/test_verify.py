"""Faults planted in the scheduler, which the verifier or the poison must stop before a result is returned."""

from dataclasses import replace

import numpy as np
import pytest

import lazytensor as lt
from lazytensor.errors import InternalError
from lazytensor.graph.size_classes import EXACT
from lazytensor.schedule import loops, lower, memory, schedule, sweeps
from lazytensor.schedule.statements import For, walk

X = np.random.default_rng(0).standard_normal((5000, 5))


def least_squares(x):
    return np.linalg.solve(x.T @ x, x.T @ x[:, 0])


def sorts(x):
    a = np.sort(x * 2, axis=0)
    b = np.sort(a[::-1] * 3 + 1, axis=0)
    return np.sort(a * b[::-1], axis=0) + a


def two_passes(x):
    e = np.exp(x.T - x.T.max(axis=1, keepdims=True))
    f = np.sin(e / e.sum(axis=1, keepdims=True))
    return f / f.sum(axis=1, keepdims=True) + e


def reversing(x):
    return lt.fori_loop(0, 3, lambda i, y: y[::-1] * 2 + y, x)


def joined(x):
    return np.concatenate([x[:, k] * k for k in range(5)] * 2)


def written(x):
    y = np.sort(x, axis=0)
    before = np.sort(y[0])
    y[0] = 1
    return before, y


def finishing_step_dropped(patch):
    patch.setattr(schedule, "_takes_in_others", lambda group: group.is_small)


def groups_changed(change):
    def plant(patch):
        fuse = schedule.fuse
        patch.setattr(schedule, "fuse", lambda stages: change(fuse(stages)))

    return plant


def write_first(groups):
    [write] = [group for group in groups if any(stage.updates for stage in group.stages)]
    groups.remove(write)
    return [*groups[:-1], write, groups[-1]]


def all_at_once(patch):
    patch.setattr(schedule, "_waves", lambda kernels: [list(kernels)])


def piece_forgotten(patch):
    settle = lower.Lowering._settle

    def forget(lowering, *arguments):
        settle(lowering, *arguments)
        lowering.stages.pop()

    patch.setattr(lower.Lowering, "_settle", forget)


def room_shared(patch):
    take = memory._Room.take
    patch.setattr(memory._Room, "take", lambda room, size: take(room, size) * 0)
    patch.setattr(memory._Room, "release", lambda room, start, size: None)


def always_in_place(patch):
    def in_place(stage, *arguments):
        return {carry.following: carry.current for carry in stage.carries if carry.current.size > EXACT}

    patch.setattr(loops, "_in_place", in_place)


@pytest.mark.parametrize(
    ("plant", "function", "message"),
    [
        (finishing_step_dropped, least_squares, "missing from its kernel"),
        (groups_changed(lambda groups: groups[1:]), sorts, "in 0 kernels"),
        (groups_changed(lambda groups: groups + groups[:1]), sorts, "in 2 kernels"),
        (groups_changed(lambda groups: groups[::-1]), sorts, "the wrong write"),
        (groups_changed(write_first), written, "the wrong write"),
        (all_at_once, sorts, "read before it is written"),
        (piece_forgotten, joined, "not written in full"),
        (room_shared, sorts, "overlaps"),
        (room_shared, two_passes, "overlaps"),
        (always_in_place, reversing, "overlaps"),
    ],
)
def test_the_verifier_stops_a_faulty_schedule(plant, function, message, monkeypatch):
    x = X.copy()[: 5000 - len(message)]  # a size of its own, so that no plan is found in a cache
    with monkeypatch.context() as patch, pytest.raises(InternalError, match=message):
        plant(patch)
        lt.jit(function)(x)


def test_unwritten_memory_is_nan(monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_POISON", "1")
    finishing_step_dropped(monkeypatch)
    monkeypatch.setattr(schedule, "verify", lambda schedule: None)
    total, _ = lt.jit(lambda x: (x.sum(), np.sort(x * 2)))(np.ones(4999))
    assert np.isnan(total)


@pytest.mark.parametrize(
    ("function", "shape"),
    [
        (lambda x: np.sort(x * 2), (101,)),  # a plan small enough for the stack
        (lambda x: np.sort(x * 2), (3968,)),  # a whole number of cache lines
        (lambda x: np.sort(np.exp(x) / np.exp(x).sum())[:3], (301,)),  # in scratch memory
        (lambda x: lt.fori_loop(0, 2, lambda i, y: np.sort(x * y)[0], 1.0), (302,)),  # in a loop's room
    ],
)
def test_a_write_past_a_temporary_is_caught(function, shape, monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_POISON", "1")
    statements = sweeps.Sweep.statements

    def one_too_many(sweep, may_jam):
        found = statements(sweep, may_jam)
        for loop in walk(found):
            if isinstance(loop, For) and loop.range.high == shape[0]:
                loop.range = replace(loop.range, high=loop.range.high + 1)
        return found

    monkeypatch.setattr(sweeps.Sweep, "statements", one_too_many)
    with pytest.raises(InternalError, match="beyond the end"):
        lt.jit(function)(np.ones(shape[0] + 1)[:-1])
