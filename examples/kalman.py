"""An extended Kalman filter in NumPy, with its Jacobians derived, exported to C and run from kalman_main.c.

A vehicle drives a curve, and a radar at the origin measures its range and bearing.
"""

import argparse
import os
import shlex
import subprocess
from pathlib import Path

import numpy as np

import lazytensor as lt

DT = 0.1
PROCESS_NOISE = np.diag([0.01, 0.01, 0.02, 0.002, 0.002]) ** 2
RADAR_NOISE = np.diag([0.5, 0.02]) ** 2


def move(state):
    speed, heading, turn_rate = state[2:]
    return state + DT * np.stack([speed * np.cos(heading), speed * np.sin(heading), 0.0, turn_rate, 0.0])


def measure(state):
    x, y = state[:2]
    return np.stack([np.hypot(x, y), np.arctan2(y, x)])


def filter_step(state, covariance, reading, jacobian=lt.jacobian):
    """Take in one reading: `state` and `covariance` are updated in place. Gives how surprising it was."""
    motion = jacobian(move)(state)
    predicted, spread = move(state), motion @ covariance @ motion.T + PROCESS_NOISE
    sensitivity = jacobian(measure)(predicted)
    residual = reading - measure(predicted)
    residual[1] = (residual[1] + np.pi) % (2 * np.pi) - np.pi
    doubt = sensitivity @ spread @ sensitivity.T + RADAR_NOISE
    gain = np.linalg.solve(doubt, sensitivity @ spread).T
    kept = np.eye(5) - gain @ sensitivity
    state[:] = predicted + gain @ residual
    covariance[:] = kept @ spread @ kept.T + gain @ RADAR_NOISE @ gain.T
    return {"surprise": residual @ np.linalg.solve(doubt, residual)}


def simulate(steps):
    """The true states, and the radar's readings of them."""
    random, states = np.random.default_rng(0), [np.array([30.0, 0.0, 5.0, 1.5, 0.2])]
    for _ in range(steps):
        states.append(move(states[-1]) + random.normal(0, np.sqrt(PROCESS_NOISE.diagonal())))
    readings = [measure(state) + random.normal(0, np.sqrt(RADAR_NOISE.diagonal())) for state in states[1:]]
    return np.array(states[1:]), np.array(readings)


def track_in_c(readings, folder):
    """Export the filter, build it with the C main, and give a row of state and surprise for each reading."""
    lt.jit(filter_step).program(np.zeros(5), np.eye(5), np.zeros(2)).export_c(folder, name="kalman")
    sources, binary = [Path(__file__).with_name("kalman_main.c"), folder / "kalman.c"], folder / "kalman"
    compiler = shlex.split(os.environ.get("CC") or "cc")
    subprocess.run([*compiler, "-O2", "-I", folder, *sources, "-lm", "-o", binary], check=True)
    lines = "".join(f"{distance!r} {bearing!r}\n" for distance, bearing in readings.tolist())
    return np.loadtxt(
        subprocess.check_output([binary.absolute()], input=lines, text=True).splitlines(), ndmin=2
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=400, help="how many readings to simulate")
    parser.add_argument("--out", type=Path, default=Path("out"), help="the folder for the C and its binary")
    options = parser.parse_args()
    states, readings = simulate(options.steps)
    track = track_in_c(readings, options.out)
    seen = readings[:, :1] * np.stack([np.cos(readings[:, 1]), np.sin(readings[:, 1])], axis=1)
    print(f"wrote {options.out / 'kalman.c'} and {options.out / 'kalman.h'}")
    for name, positions in [("radar alone", seen), ("filter in C", track[:, :2])]:
        error = np.sqrt(np.mean(np.sum((positions - states[:, :2]) ** 2, axis=1)))
        print(f"{name}: position off by {error:.2f} m (root mean square)")
    print(f"mean surprise: {track[:, 5].mean():.2f} (2 for a filter that knows its own error)")


if __name__ == "__main__":
    main()
