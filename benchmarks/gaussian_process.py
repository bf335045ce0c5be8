"""A Gaussian process's likelihood and its gradient, written with SciPy, beside the same code in JAX."""

from functools import partial

import numpy as np

from benchmarks.measuring import in_turns, target
from benchmarks.overheads import milliseconds

POINTS = 1000


def surprise(xp, linalg, logarithms, x, y):
    length, amplitude, noise = xp.exp(logarithms)
    distances = xp.sum((x[:, None] - x) ** 2, axis=-1)
    covariance = amplitude**2 * xp.exp(-0.5 * distances / length**2) + noise**2 * xp.eye(len(x))
    factor = linalg.cho_factor(covariance, lower=True)
    return 0.5 * y @ linalg.cho_solve(factor, y) + xp.sum(xp.log(xp.diag(factor[0])))


def likelihood_call(engine):
    from scipy import linalg

    rng = np.random.default_rng(0)
    x = rng.uniform(-3, 3, (POINTS, 3))
    start, y = np.log([1.2, 0.9, 0.2]), np.sin(x).sum(1) + 0.1 * rng.normal(size=POINTS)
    plain = partial(surprise, np, linalg)
    if engine == "jax":
        import jax

        jax.config.update("jax_enable_x64", True)
        fn = jax.jit(jax.value_and_grad(partial(surprise, jax.numpy, jax.scipy.linalg)))
        args = jax.device_put((start, x, y))

        def call():
            return jax.block_until_ready(fn(*args))
    else:
        import lazytensor as lt

        call = partial(lt.value_and_grad(plain), start, x, y)
    value, gradient = call()
    slopes = [(plain(start + step, x, y) - plain(start - step, x, y)) / 2e-5 for step in 1e-5 * np.eye(3)]
    np.testing.assert_allclose([value, *gradient], [plain(start, x, y), *slopes], rtol=1e-5)
    return call


def gaussian_process(options):
    """the likelihood of a Gaussian process and its gradient, beside JAX"""
    ours, jax = in_turns(likelihood_call, ["ours", "jax"], options)
    name = f"Gaussian process of {POINTS:,} points, value and gradient: JAX / ours"
    return {"targets": [target(name, jax / ours, milliseconds(ours=ours, JAX=jax), at_least=1)]}
