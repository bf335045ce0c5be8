"""Programs chosen because a peer is known to run them faster. No target rests on them."""

from benchmarks.suite import Suite, f32, normal

WORKLOADS = Suite()
workload = WORKLOADS.register


@workload("weak", normal(f32, (2001, 2003), 2003))
def matrix_by_vector(xp, a, v):
    return a @ v


@workload("weak", normal(f32, 2001, (2001, 2003)))
def vector_by_matrix(xp, v, a):
    return v @ a


@workload("weak", normal(f32, (10_000, 8, 8), (10_000, 8, 8)))
def products_of_8_by_8(xp, a, b):
    return a @ b


@workload("weak", normal(f32, 3_000_001))
def long_argmax(xp, x):
    return xp.argmax(x)


@workload("weak", normal(f32, (77_003, 13)))
def max_of_13_columns(xp, x):
    return xp.max(x, axis=0)


@workload("weak", normal(f32, (10_003, 101)))
def sort_rows(xp, x):
    return xp.sort(x, axis=1)
