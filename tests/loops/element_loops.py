"""Loops over elements. Each takes `loop` and `branch`, so that plain Python can run it too."""

import numpy as np

import lazytensor as lt


def plain_loop(lo, hi, body, carry):
    for i in range(lo, hi):
        carry = body(i, carry)
    return carry


def plain_branch(holds, yes, no, *args):
    return (yes if holds else no)(*args)


PLAIN, TRACED = (plain_loop, plain_branch), (lt.fori_loop, lt.cond)


def put(array, index, value):
    array[index] = value
    return array


def recurrence(loop, branch, a):
    x = a.ravel()
    return loop(1, len(x), lambda i, y: put(y, i, np.sin(y[i - 1]) + x[i]), np.zeros_like(x))


def overwriting(loop, branch, a):
    def sweep(t, y):
        return loop(1, len(y) - 1, lambda i, y: put(y, i, np.tanh(y[i - 1] * y[i + 1]) + y[i] / 2), y)

    return loop(0, 3, sweep, a.ravel().copy())


def elementwise(loop, branch, a):
    def row(i, y):
        return loop(0, len(a), lambda j, y: put(y, (i, j), a[i, j] * a[j, i] + i), y)

    return loop(0, len(a), row, np.zeros_like(a))


def in_place_lu(loop, branch, a):
    n = len(a)

    def pivot(k, a):
        def row(i, a):
            a[i, k] = a[i, k] / a[k, k]
            return loop(k + 1, n, lambda j, a: put(a, (i, j), a[i, j] - a[i, k] * a[k, j]), a)

        return loop(k + 1, n, row, a)

    return loop(0, n, pivot, a + 2 * n * np.eye(n))


def substitution(loop, branch, a):
    def row(i, x):
        total = loop(0, i, lambda j, s: s + a[i, j] * x[j], a[0, 0] * 0)
        return put(x, i, (a[0, i] - total / len(a)) / (3 + a[i, i] ** 2))

    return loop(0, len(a), row, np.zeros_like(a[0]))


def warping(loop, branch, a):
    def row(i, d):
        def cell(j, d):
            best = np.minimum(np.minimum(d[i - 1, j], d[i, j - 1]), d[i - 1, j - 1])
            return put(d, (i, j), (a[0, i] - a[1, j]) ** 2 + best)

        return loop(1, len(a), cell, d)

    return loop(1, len(a), row, a * a)


def tree(loop, branch, a):
    def level(t, v):
        return loop(
            0, len(v) - 1 - t, lambda j, v: put(v, j, np.maximum(a[1, 1] * v[j + 1] + v[j], a[2, j]) / 3), v
        )

    return loop(0, len(a) - 1, level, a[0].copy())


def histogram(loop, branch, a):
    x = a.ravel()
    bins = (np.abs(x) * 1000).astype(np.int64) // 100 % 19
    return loop(0, len(x), lambda i, h: put(h, bins[i], h[bins[i]] * 0.5 + x[i]), np.ones_like(x[:19]))


def rows_from_data(loop, branch, a):
    x = a.ravel()
    ends = np.cumsum((a[0] > 0) * 3)

    def row(i, y):
        return put(y, i, loop(ends[i - 1], ends[i], lambda k, s: s * x[k] + x[k + 1], x[0]))

    return loop(1, len(a), row, np.zeros_like(a[0]))


def conditional(loop, branch, a):
    x = a.ravel()

    def step(i, y):
        return branch(x[i] > 0, lambda y: put(y.copy(), i, np.exp(-(y[i - 1] ** 2)) * x[i]), lambda y: y, y)

    return loop(0, len(x), step, np.ones_like(x))


def row_operations(loop, branch, a):
    return loop(1, len(a), lambda i, b: put(b, i, np.sin(b[i - 1]) * b[i]), a.copy())


def window(loop, branch, a):
    x = a.ravel()
    return loop(0, len(x) - 5, lambda i, y: put(y, i, x[i + np.arange(5)] @ x[:5]), np.zeros_like(x))


def swaps(loop, branch, a):
    def step(i, y):
        first, second = y[i], y[-1 - i]
        return put(put(y, i, second * first), -1 - i, np.cos(first))

    return loop(0, a.size, step, a.ravel().copy())


LOOPS = [
    recurrence,
    overwriting,
    elementwise,
    in_place_lu,
    substitution,
    warping,
    tree,
    histogram,
    rows_from_data,
    conditional,
    row_operations,
    window,
    swaps,
]
