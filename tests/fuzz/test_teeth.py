"""Faults planted in the compiler, each of which the generator must catch."""

from dataclasses import replace

import pytest

from lazytensor.graph.scalar_ops import OPS
from lazytensor.graph.size_classes import EXACT
from lazytensor.passes import algebra
from lazytensor.schedule import loops, lower, memory, overwriting, schedule, sweeps
from lazytensor.schedule.statements import For, walk
from tests.fuzz import shrink
from tests.fuzz.generator import sample
from tests.fuzz.properties import Disagreement

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def without_the_verifier(monkeypatch):
    """It would catch some of these first."""
    monkeypatch.setattr(schedule, "verify", lambda schedule: None)


def finishing_dropped(monkeypatch):
    """A reduction's last step is merged into the kernel of a sort or a solve, which runs nothing else."""
    monkeypatch.setattr(schedule, "_takes_in_others", lambda group: group.is_small)


def short_tail(monkeypatch):
    """A long innermost loop with a tail after its last whole vector stops one element early."""
    statements = sweeps.Sweep.statements

    def shortened(sweep, may_jam):
        found = statements(sweep, may_jam)
        for loop in walk(found):
            if isinstance(loop, For) and loop.vector and loop.range.high > 64 and loop.range.high % 8:
                loop.range = replace(loop.range, high=loop.range.high - 1)
        return found

    monkeypatch.setattr(sweeps.Sweep, "statements", shortened)


def unsound_rewrite(monkeypatch):
    """`x + 0.0` becomes `x`, which differs only in the sign of a zero."""
    monkeypatch.setattr(algebra, "_is_zero", lambda node, sign: algebra._number(node) == 0)


def early_reuse(monkeypatch):
    """A buffer's room is given away while it is still needed."""
    take = memory._Room.take

    def take_and_release(room, size):
        start = take(room, size)
        release(room, start, size)
        return start

    release = memory._Room.release
    monkeypatch.setattr(memory._Room, "take", take_and_release)
    monkeypatch.setattr(memory._Room, "release", lambda room, start, size: None)


def wrong_slope(monkeypatch):
    """The slope of tanh is a thousandth too steep."""
    monkeypatch.setitem(vars(OPS["tanh"]), "partials", lambda f, y, a: (1.001 * (1 - y * y),))


def always_in_place(monkeypatch):
    """A carry is overwritten while the step still reads it."""

    def overwritten(stage, body, touched, temporaries):
        return {carry.following: carry.current for carry in stage.carries if carry.current.size > EXACT}

    monkeypatch.setattr(loops, "_in_place", overwritten)


def overlap_overlooked(monkeypatch):
    """A write goes straight into the array that it is still reading."""
    monkeypatch.setattr(lower, "reads_own_writes", lambda *args: False)


def readers_forgotten(monkeypatch):
    """An array is overwritten before those who want its old contents have read it."""
    monkeypatch.setattr(overwriting.Uses, "readers", lambda *args: overwriting.Readers([], need_all=False))


@pytest.mark.parametrize(
    ("plant", "family"),
    [
        (finishing_dropped, "whole"),
        (finishing_dropped, "whole_gradient"),
        (finishing_dropped, "exported"),
        (short_tail, "large"),
        (unsound_rewrite, "small"),
        (early_reuse, "large"),
        (wrong_slope, "gradient"),
        (always_in_place, "nested"),
        (overlap_overlooked, "writes"),
        (readers_forgotten, "writes"),
    ],
)
def test_a_planted_fault_is_caught(plant, family, monkeypatch):
    with monkeypatch.context() as patch:
        plant(patch)
        caught = next((p for p in sample(family, 200) if isinstance(shrink.failure(p), Disagreement)), None)
    assert caught is not None
    caught.run()  # without the fault, it passes


def test_a_failure_is_reported_as_a_short_script_that_fails(monkeypatch):
    wrong_slope(monkeypatch)
    longer = (program for program in sample("gradient", 200) if len(program.lines) > 10)
    program, error = next((program, error) for program in longer if (error := shrink.failure(program)))
    script = shrink.report(program, error)
    assert script.count(" = xp.") == 1
    with pytest.raises(Disagreement):
        exec(script, {})


def test_a_nested_failure_is_cut_down_too(monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "numpy")
    wrong_slope(monkeypatch)
    longer = (program for program in sample("nested", 200) if 40 < len(program.lines) < 60)
    program, error = next((program, error) for program in longer if (error := shrink.failure(program)))
    script = shrink.report(program, error)
    assert 2 * script.count("xp.") < program.snippet.count("xp.")
    with pytest.raises(Disagreement):
        exec(script, {})
