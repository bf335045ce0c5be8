"""Compiled loops beside JAX's and Numba's, and what checkpointing saves and costs."""

import argparse
from functools import partial

import numpy as np

from benchmarks import loop_workloads
from benchmarks.compare import advantage, compare
from benchmarks.engines import OURS
from benchmarks.footprint import resident_bytes
from benchmarks.measuring import best_of_turns, in_new_process, median_seconds, target
from benchmarks.overheads import milliseconds

LOOP_ENGINES = (OURS, "numpy", "jax", "numba")
TIMES_JAX = {"predator_prey_grad": 40, "wave_grad": 2.5, "recurrent_grad": 2.5}
STEPS, PENDULUMS = 10_000, 2048


def pendulums(checkpoint):
    """The gradient of a simulation of a ring of coupled pendulums, and its argument."""
    import lazytensor as lt

    def energy(stiffness, h=0.001):
        def step(state, _):
            angle, speed = state
            pull = lt.roll(angle, 1) + lt.roll(angle, -1) - 2 * angle
            speed = speed + h * (pull - stiffness * lt.sin(angle))
            return (angle + h * speed, speed), None

        start = (lt.linspace(-1, 1, PENDULUMS), lt.zeros(PENDULUMS))
        return lt.sum(lt.scan(step, start, length=STEPS, checkpoint=checkpoint)[0][1] ** 2)

    return lt.grad(energy), np.linspace(1, 2, PENDULUMS)


def gradient_bytes(checkpoint):
    """An upper bound on the memory that the first call touches."""
    import lazytensor as lt

    lt.jit(lambda x: lt.sum(lt.sin(x)))(np.broadcast_to(1.0, 1 << 22))  # loads the runtime and its threads
    fn, stiffness = pendulums(checkpoint)
    if not fn.program(stiffness).kernels:
        raise RuntimeError("the program has no kernels")
    before = resident_bytes("VmRSS")
    fn(stiffness)
    return resident_bytes("VmHWM") - before


def gradient_seconds(options):
    calls = [partial(*pendulums(checkpoint)) for checkpoint in (False, True)]
    np.testing.assert_allclose(*[call() for call in calls], rtol=1e-9, atol=1e-12)
    return best_of_turns([partial(median_seconds, call, options.budget) for call in calls], options.rounds)


def checkpoint_targets(options):
    plain, saving = in_new_process(
        gradient_seconds, options
    )  # first, so that compiling takes no memory below
    most, least = (in_new_process(gradient_bytes, checkpoint) for checkpoint in (False, True))
    measure = f"Gradient of {STEPS:,} steps of {PENDULUMS:,} pendulums, checkpointed / plain"
    return [
        target(f"{measure}: memory", least / most, f"{least >> 10:,} KiB of {most >> 10:,}", at_most=0.05),
        target(f"{measure}: time", saving / plain, milliseconds(checkpointed=saving, plain=plain), at_most=2),
    ]


def loops(options):
    """loops and their gradients beside JAX and Numba, and checkpointing (Linux)"""
    engines = [engine for engine in options.engines if engine in LOOP_ENGINES]
    result = compare(
        loop_workloads.WORKLOADS, "Loops", argparse.Namespace(**vars(options) | {"engines": engines})
    )
    targets = [
        target(f"`{name}`: JAX / ours", ratio, at_least=TIMES_JAX[name])
        for name, row in result["programs"].items()
        if name in TIMES_JAX and OURS in engines and (ratio := advantage(row["run"], ["jax"])) is not None
    ]
    if not options.only or "loops" in options.only:
        targets += checkpoint_targets(options)
    return result | {"targets": targets}
