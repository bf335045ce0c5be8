"""Classes of size. Whatever shapes a kernel's text is decided by class, so that sizes share kernels."""

import math
from collections.abc import Iterable

TINY = 4  # axes this short are unrolled
JAM = 4  # steps that a light reduction takes at once
EXACT = 16  # up to here, each size is a class of its own
HUGE = 65536  # what every size above 4,096 counts as
COSTLY = 20  # additions; what an elementary function costs at least
LONG_CHAIN = 28  # additions in a row; a loop of two such chains is too long for its steps to overlap
TRIVIAL_WORK = 256  # iterations that take about as long as launching a kernel
SMALL_WORK = 16384  # iterations that one thread does in cache, with no tiling
OUT_OF_CACHE = 1 << 20  # elements that do not stay in a core's own cache


def typical(size: int) -> int:
    """The size itself, or what to expect of one that only a run can tell."""
    return getattr(size, "typical", size)


def nominal(size: int) -> int:
    """The size that stands for the class of `size`."""
    size = getattr(size, "typical", size)
    if size <= EXACT:
        return size
    return 64 if size <= 64 else 256 if size <= 512 else 2048 if size <= 4096 else HUGE


def nominal_count(shape: Iterable[int]) -> int:
    return math.prod(map(nominal, shape))


def ceil_div(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)


def round_up(size: int, multiple: int) -> int:
    return ceil_div(size, multiple) * multiple
