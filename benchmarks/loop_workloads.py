"""Programs with compiled loops: each one's gradient, and its forward pass, also written by hand for Numba."""

import numpy as np

from benchmarks.suite import Suite, Workload, f64, normal

ORBIT_STEPS, ORBIT_STEP, WAVE_STEPS = 4000, 0.005, 200


def repeat(xp, steps, body, state):
    if xp is np:
        for i in range(steps):
            state = body(i, state)
        return state
    if xp.__name__ == "jax.numpy":
        from jax import lax as xp
    return xp.fori_loop(0, steps, body, state)


def predator_prey(xp, p, start):
    def slope(u):
        return xp.stack([u[0] * (p[0] - p[1] * u[1]), u[1] * (p[2] * u[0] - p[3])])

    def rk4(_, u, h=ORBIT_STEP):
        a = slope(u)
        b = slope(u + h / 2 * a)
        c = slope(u + h / 2 * b)
        return u + h / 6 * (a + 2 * b + 2 * c + slope(u + h * c))

    return xp.sum(repeat(xp, ORBIT_STEPS, rk4, start) ** 2)


def predator_prey_by_hand(p, start):
    def slope(x, y):
        return x * (p[0] - p[1] * y), y * (p[2] * x - p[3])

    x, y, h = start[0], start[1], ORBIT_STEP
    for _ in range(ORBIT_STEPS):
        ax, ay = slope(x, y)
        bx, by = slope(x + h / 2 * ax, y + h / 2 * ay)
        cx, cy = slope(x + h / 2 * bx, y + h / 2 * by)
        dx, dy = slope(x + h * cx, y + h * cy)
        x, y = x + h / 6 * (ax + 2 * bx + 2 * cx + dx), y + h / 6 * (ay + 2 * by + 2 * cy + dy)
    return x * x + y * y


def wave(xp, medium, start):
    speed = 0.2 + 0.05 * xp.tanh(medium)

    def step(_, state):
        before, u = state
        around = (
            xp.roll(u, 1, axis=0) + xp.roll(u, -1, axis=0) + xp.roll(u, 1, axis=1) + xp.roll(u, -1, axis=1)
        )
        return u, 2 * u - before + speed * (around - 4 * u)

    return xp.sum(repeat(xp, WAVE_STEPS, step, (start, start))[1] ** 2)


def wave_by_hand(medium, start):
    speed, before, u = 0.2 + 0.05 * np.tanh(medium), start.copy(), start.copy()
    rows, last = start.shape[0], start.shape[1] - 1
    for _ in range(WAVE_STEPS):
        for i in range(rows):
            up, row, down, out, c = u[i - 1], u[i], u[(i + 1) % rows], before[i], speed[i]
            for k in range(last - 1):  # from 0, so that Numba sees no negative index and vectorises
                j = k + 1
                out[j] = 2 * row[j] - out[j] + c[j] * (up[j] + down[j] + row[k] + row[k + 2] - 4 * row[j])
            for j, right in ((0, 1), (last, 0)):
                out[j] = 2 * row[j] - out[j] + c[j] * (up[j] + down[j] + row[j - 1] + row[right] - 4 * row[j])
        before, u = u, before
    return np.sum(u**2)


def recurrent(xp, w, xs):
    return xp.sum(repeat(xp, len(xs), lambda i, h: xp.tanh(w @ h + xs[i]), xp.zeros_like(xs[0])))


def recurrent_by_hand(w, xs):
    columns, h, total = w.T.copy(), np.zeros(len(w)), np.empty(len(w))
    for step in range(len(xs)):
        for i in range(len(h)):
            total[i] = xs[step, i]
        for j in range(len(h)):
            for i in range(len(h)):
                total[i] += columns[j, i] * h[j]
        for i in range(len(h)):
            h[i] = np.tanh(total[i])
    return h.sum()


WORKLOADS = Suite()
for fn, by_hand, args in [
    (predator_prey, predator_prey_by_hand, lambda r: (np.array([1.1, 0.4, 0.1, 0.4]), np.array([10.0, 5.0]))),
    (wave, wave_by_hand, normal(f64, (192, 192), (192, 192))),
    (recurrent, recurrent_by_hand, normal(f64, (32, 32), (1000, 32), scale=0.1)),
]:
    WORKLOADS[fn.__name__] = Workload("loops", fn, args, by_hand=by_hand)
    WORKLOADS[f"{fn.__name__}_grad"] = Workload("loops", fn, args, wrt=(0,))
