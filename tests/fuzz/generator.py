"""The families of random programs."""

import contextlib
import functools
from random import Random

from hypothesis import strategies

from lazytensor.graph.dtypes import REAL, SUPPORTED
from tests.fuzz import composing, moves, patterns
from tests.fuzz.nesting import SHAPES, Nester
from tests.fuzz.program import CORES, NAME, Builder, Program, Unfit
from tests.fuzz.shapes import large_shape, small_shape
from tests.fuzz.writing import Writer

WAYS = ("jit", "jit", "jit", "jit", "dispatch", "dispatch", "lazy", "placeholders")
FUSING = {**{move: weight / 2 for move, weight in moves.MOVES.items()}, **patterns.PATTERNS}
WITH_NAMED_SIZES = (
    *(
        moves.any_row,
        moves.arithmetic,
        moves.cast,
        moves.transpose,
        moves.reduce,
        moves.position,
        moves.matmul,
    ),
    *(patterns.normalise, patterns.softmax, patterns.sibling_reductions, patterns.layer),
)


def small(random):
    """Many operations on every dtype, with awkward values."""
    fills = ("whole", "real", "spiked", "extreme", "extreme")
    b = Builder(random, random.choice([*REAL, *["float32", "float64"] * 4]), fills)
    outputs = _grow(b, small_shape(random), moves.MOVES if b.chance(0.8) else FUSING, random.randint(6, 24))
    return _program(b, outputs, "check_values", way=random.choice(WAYS))


def large(random):
    """A few stages that are worth tiling and sharing among threads."""
    b = _for_large(random)
    outputs = _grow(b, large_shape(random), FUSING, random.randint(1, 5))
    return _program(b, outputs, "check_values", way=random.choice(WAYS))


def named(random):
    """Placeholders on which every axis of some sizes has a name."""
    b = _for_large(random, constants=False)
    shape = random.choice((small_shape, large_shape))(random)
    outputs = _grow(b, shape, dict.fromkeys(WITH_NAMED_SIZES, 1), random.randint(2, 6))
    names = tuple(size for size in shape if size != 1 and b.chance(0.7))
    return _program(b, outputs, "check_values", way="placeholders", named=names)


def gradient(random):
    b = Builder(random, "float64", ("real",), smooth=True)
    shape, count = (large_shape(random), 3) if b.chance(0.5) else (small_shape(random), 8)
    outputs = _grow(b, shape, {**FUSING, moves.gather: 6}, random.randint(1, count))
    return _program(b, outputs, "check_gradients")


def nested(random):
    """Loops and transforms inside one another. With `jit` and a derivative around them, up to six deep."""
    derivative = random.choice([None, None, "jvp", "grad"])
    b = Nester(random, random.choice([1, 2, 2, 3, 3, 4]), is_reversed=derivative == "grad")
    b.results.append(b.input(b.shape))
    outputs = [x.name for x in b.grow(random.randint(0, 1)) or b.results]
    return _program(
        b, outputs, "check_nesting", way=random.choice(WAYS[:4] + WAYS[6:]), derivative=derivative
    )


def writes(random):
    """Assignments and views among exact operations, on every dtype."""
    is_large = random.random() < 0.4
    dtype = random.choice([*SUPPORTED, *["float32", "float64"] * 4])
    b = Writer(random, (large_shape if is_large else small_shape)(random) or (7,), dtype)
    outputs = _grow_writes(b, random.randint(2, 7 if is_large else 16))
    return _program(b, outputs, "check_writes", way=random.choice(WAYS[:7]))


def nested_writes(random):
    """Writes in and around loops, branches and `vmap`, and their derivatives."""
    derivative = random.choice([None, None, None, "jvp", "grad", "grad"])
    shape, depth = random.choice(SHAPES[1:]), random.choice([0 if derivative else 1, 1, 1, 2, 2, 3])
    b = Writer(random, shape, "float64", depth, smooth=True, is_reversed=derivative == "grad")
    outputs = _grow_writes(b, random.randint(0, 3) if depth else random.randint(3, 8))
    way = random.choice(WAYS[:4] if derivative else WAYS[:4] + WAYS[6:7])
    return _program(b, outputs, "check_nested_writes", way=way, derivative=derivative)


def _grow_writes(b, count):
    """The outputs: all that nothing reads, and some earlier values, which later writes may have changed."""
    b.results.append(b.input(b.shape))
    unread = b.grow(count) or b.results[-1:]
    return [x.name for x in b.results if x in unread or b.chance(0.15)]


FAMILIES = {
    family.__name__: family for family in (small, large, named, gradient, nested, writes, nested_writes)
}


EVERY_FAMILY = FAMILIES | composing.FAMILIES


def sample(family, count):
    """The same programs every time."""
    return (EVERY_FAMILY[family](Random(seed)) for seed in range(count))


def programs(family):
    """The strategy for a family.

    Each program costs a compiler run, so Hypothesis gives uniform randomness instead of the near copies
    that it would otherwise try, and `shrink` works on the lines instead of on the draws.
    """
    return strategies.randoms(use_true_random=True).map(EVERY_FAMILY[family])


def _for_large(random, **options):
    dtype = random.choice([*REAL, *["float32"] * 14, *["float64"] * 7, "int32", "int64"])
    fills = random.choice(
        [("whole",), ("whole",), ("whole",), ("whole", "spiked"), ("real",), ("real", "extreme")]
    )
    return Builder(random, dtype, fills, **options)


def _grow(b, shape, weights, count):
    """Make `count` moves, and return the outputs: all that nothing reads, and a few values more."""
    b.results.append(first := b.input(shape, b.dtype))
    draw = functools.partial(b.random.choices, list(weights), list(weights.values()))
    for _ in range(10 * count):
        ample = [x for x in b.results if 8 * x.elements >= first.elements]
        pool = ample if b.chance(0.85) else b.results
        x = pool[-1] if b.chance(0.6) else b.one_of(*pool)
        if b.smooth and x.dtype != b.dtype:
            continue
        with contextlib.suppress(Unfit):
            b.results.append(draw()[0](b, x))
            count -= 1
        if not count:
            break
    live = Program(tuple(b.lines), tuple(x.name for x in b.results), "", {}).pruned()
    read = {name for line in live.lines for name in NAME.findall(line.text)}
    return [x.name for x in b.results if x.name not in read or b.chance(0.2)]


def _program(b, outputs, check, **options):
    options.update(cores=b.one_of(*CORES), unoptimized=b.one_of("numpy", "numpy", "numpy", "c"))
    return Program(tuple(b.lines), tuple(outputs), check, options).pruned()
