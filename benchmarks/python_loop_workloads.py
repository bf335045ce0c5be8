"""Loops as people write them in Python. Numba compiles the same source, with `prange` at each `spread`.

Each comes with a maker of its arguments at a multiple of the work. Gradients are by the first.
"""

import numpy as np

spread = range

WORKLOADS = {}


def workload(make):
    def enter(function):
        WORKLOADS[function.__name__] = function, make
        return function

    return enter


def normal(*shape):
    return np.random.default_rng(0).standard_normal(shape)


def side(length, work, power=2):
    return round(length * work ** (1 / power))


@workload(lambda work: (np.array([0.05, 0.1, 0.8]), normal(100_000 * work)))
def garch(p, returns):
    variance = np.ones(len(returns))
    total = 0.0
    for t in range(1, len(returns)):
        variance[t] = p[0] + p[1] * returns[t - 1] ** 2 + p[2] * variance[t - 1]
        total += np.log(variance[t]) + returns[t] ** 2 / variance[t]
    return total


@workload(lambda work: (normal(side(600, work)), np.sin(np.arange(side(600, work)))))
def time_warping(a, b):
    cost = np.full((len(a) + 1, len(b) + 1), np.inf)
    cost[0, 0] = 0.0
    for i in range(1, len(a) + 1):
        for j in range(1, len(b) + 1):
            cost[i, j] = (a[i - 1] - b[j - 1]) ** 2 + min(cost[i - 1, j], cost[i - 1, j - 1], cost[i, j - 1])
    return cost[len(a), len(b)]


@workload(lambda work: (normal(n := side(200, work, 3), n) + n * np.eye(n),))
def in_place_lu(matrix):
    a, n = matrix.copy(), len(matrix)
    for k in range(n):
        for i in spread(k + 1, n):
            a[i, k] /= a[k, k]
            for j in range(k + 1, n):
                a[i, j] -= a[i, k] * a[k, j]
    return a


def sparse_rows(work):
    rng, rows = np.random.default_rng(0), 20_000 * work
    starts = np.concatenate([[0], np.cumsum(rng.integers(5, 35, rows))])
    near = np.repeat(np.arange(rows), np.diff(starts)) + rng.integers(-500, 500, starts[-1])
    return normal(rows), normal(starts[-1]), near % rows, starts


@workload(sparse_rows)
def csr_product(x, values, columns, starts):
    y = np.zeros(len(starts) - 1)
    for i in spread(len(y)):
        total = 0.0
        for k in range(starts[i], starts[i + 1]):
            total += values[k] * x[columns[k]]
        y[i] = total
    return y


@workload(lambda work: (normal(200, 200), 10 * work))
def gauss_seidel(source, sweeps):
    u = np.zeros_like(source)
    for _ in range(sweeps):
        for i in range(1, len(u) - 1):
            for j in range(1, len(u) - 1):
                u[i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j + 1] + source[i, j] + u[i, j - 1])
    return u


@workload(lambda work: (np.linspace(-2, 0.5, side(200, work)), np.linspace(-1, 1, side(200, work))))
def escape(xs, ys):
    shade = np.zeros((len(ys), len(xs)))
    for i in spread(len(ys)):
        for j in range(len(xs)):
            x, y, steps = 0.0, 0.0, 0
            while steps < 60 and x * x + y * y < 4:
                x, y = x * x - y * y + xs[j], 2 * x * y + ys[i]
                steps += 1
            shade[i, j] = steps + 1 / (1 + x * x + y * y)
    return shade


@workload(lambda work: (np.array([100.0, 0.2, 0.05]), side(1000, work)))
def binomial_tree(p, steps):
    up = np.exp(p[1] / np.sqrt(steps))
    growth = np.exp(p[2] / steps)
    odds = (growth - 1 / up) / (up - 1 / up)
    prices, values = np.zeros(steps + 1), np.zeros(steps + 1)
    for j in range(steps + 1):
        prices[j] = p[0] * up ** (2.0 * j - steps)
        values[j] = max(100 - prices[j], 0.0)
    for level in range(steps - 1, -1, -1):
        for j in range(level + 1):
            prices[j] *= up
            values[j] = max((odds * values[j + 1] + (1 - odds) * values[j]) / growth, 100 - prices[j])
    return values[0]


@workload(lambda work: (normal(100_000 * work), normal(32)))
def moving_filter(x, taps):
    y = np.zeros(len(x) - len(taps))
    for i in spread(len(y)):
        total = 0.0
        for k in range(len(taps)):
            total += taps[k] * x[i + k]
        y[i] = total
    return y


@workload(lambda work: (normal(side(500, work), 3),))
def pair_potential(x):
    energy = np.zeros(len(x))
    for i in spread(len(x)):
        for j in range(len(x)):
            squared = (x[i, 0] - x[j, 0]) ** 2 + (x[i, 1] - x[j, 1]) ** 2 + (x[i, 2] - x[j, 2]) ** 2
            energy[i] += np.exp(-squared)
    return energy


@workload(lambda work: (normal(100_000 * work), np.abs(normal(100_000 * work)) + 3))
def tridiagonal(right, diagonal):
    n = len(right)
    c, x = np.zeros(n), right.copy()
    for i in range(1, n):
        pivot = diagonal[i] - c[i - 1]
        c[i] = 1 / pivot
        x[i] = (x[i] - x[i - 1]) / pivot
    for i in range(n - 2, -1, -1):
        x[i] -= c[i] * x[i + 1]
    return x


@workload(lambda work: (normal(200, 200), 10 * work))
def diffusion(start, steps):
    u, new = start.copy(), start.copy()
    for _ in range(steps):
        for i in spread(1, len(u) - 1):
            for j in range(1, len(u) - 1):
                new[i, j] = u[i, j] + 0.1 * (
                    u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] - 4 * u[i, j]
                )
        u, new = new, u
    return u


@workload(lambda work: (normal(200_000 * work),))
def piecewise(x):
    y = np.zeros(len(x))
    for i in spread(len(x)):
        if x[i] > 0:
            y[i] = np.log1p(x[i])
        else:
            y[i] = np.exp(x[i]) - 1
    return y
