"""Sizes at which generated code changes its ways."""

import math

from lazytensor.graph import size_classes as sizes
from lazytensor.schedule import fusion, tiling

_VECTORS = (4, 8, 16, 32, 64)
_CLASS_ENDS = [
    size for size in range(sizes.EXACT, sizes.HUGE) if sizes.nominal(size) != sizes.nominal(size + 1)
]
_THRESHOLDS = (
    *(sizes.TINY, sizes.SMALL_WORK, sizes.HUGE, fusion.RUN, fusion.MATMUL_SIDE, fusion.MATMUL_DEPTH),
    *(tiling.TILE_ELEMENTS, 64, 128, tiling.TRANSPOSED_ROWS),
)
_PRIMES = (2, 3, 5, 7, 11, 13, 23, 37, 53, 97, 151, 211, 331, 769, 1543, 3079, 6151, 24593, 98317, 393241)
_COMPOSITES = (6, 12, 24, 48, 100, 192, 360, 1000, 6000, 30000, 200_000)
EDGES = sorted(
    {edge + side for edge in (*_VECTORS, *_CLASS_ENDS, *_THRESHOLDS) for side in (-1, 0, 1)}
    | {1, *_PRIMES, *_COMPOSITES}
)


def size_up_to(random, most):
    return random.choice([size for size in EDGES if size <= max(most, 1)])


def small_shape(random):
    rank = random.choice((0, 1, 1, 1, 2, 2, 2, 2, 3, 3, 3, 4, 5))
    most = (0, 600, 65, 17, 8, 5)[rank]
    return tuple(0 if random.random() < 0.04 else size_up_to(random, most) for _ in range(rank))


def large_shape(random):
    rank = random.choice((1, 2, 2, 2, 2, 3, 3, 3, 4, 4))
    most = random.choice((60_000, 60_000, 150_000, 500_000))
    while True:
        shape = [
            random.randint(2, sizes.TINY) if random.random() < 0.15 else random.choice(EDGES)
            for _ in range(rank)
        ]
        if 20_000 <= math.prod(shape) <= most:
            return tuple(shape)


def regrouped(random, shape):
    """Another shape with as many elements: axes are split or merged, or else all dealt anew."""
    if 0 in shape:
        return tuple(random.sample([0, random.randint(0, 3), 1], 3))
    factors = [factor for size in shape for factor in _halves(random, size)]
    if random.random() < 0.25:
        random.shuffle(factors)
    ends = sorted(random.choices(range(len(factors) + 1), k=random.randint(0, 3)))
    return tuple(math.prod(factors[a:b]) for a, b in zip([0, *ends], [*ends, len(factors)], strict=True))


def _halves(random, size):
    divisor = random.choice([n for n in range(1, math.isqrt(size) + 1) if size % n == 0])
    return random.sample([divisor, size // divisor], 2)
