"""However a sum is tiled, and for however many cores, it is as accurate as pairwise summation.

Equal terms make rounding errors add up, where random ones would let them cancel.
"""

import math
import random

import numpy as np
import pytest

import lazytensor as lt
from lazytensor.runtime import target

pytestmark = pytest.mark.slow

TERM = np.float32(0.1)
SIZES = [2, 3, 5, 9, 17, 18, 40, 65, 130, 520, 1100, 4200, 20_000]
BESIDE = {
    "nothing": lambda x, axes: [x.sum(axes)],
    "a maximum": lambda x, axes: [x.sum(axes), x.max(0)],
    "a roll": lambda x, axes: [np.roll(x, 1, -1).sum(axes)],
    "a transpose": lambda x, axes: [x.sum(axes), x.T * 2],
}


def assert_accurate(x, axes, beside="nothing"):
    found = lt.jit(lambda x: BESIDE[beside](x, axes))(x)[0]
    np.testing.assert_allclose(found, float(TERM) * math.prod(x.shape[axis] for axis in axes), rtol=1e-6)


def test_a_short_tile_that_comes_round_again():
    assert_accurate(np.full((4200, 17, 520), TERM), (0, 1))


@pytest.mark.parametrize("seed", range(32))
def test_random_axes_gaps_and_core_counts(seed, monkeypatch):
    draw, shape, axes = random.Random(seed), [], ()
    while math.prod(shape[axis] for axis in axes) < 3000 or math.prod(shape) > 10**7:
        shape = draw.choices(SIZES, k=draw.randint(2, 4))
        axes = tuple(axis for axis in range(len(shape)) if draw.random() < 0.65)
    machine = target.host()._replace(cores=draw.choice([1, 3, 16, 192]))
    monkeypatch.setattr(target, "host", lambda: machine)
    x = np.full([size + draw.randrange(2) for size in shape], TERM)[tuple(map(slice, shape))]
    assert_accurate(x, axes, draw.choice(list(BESIDE)))
