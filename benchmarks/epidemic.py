"""The misfit of an SEIR model and its gradient, written with `solve_ivp`, beside Diffrax.

Both take adaptive Dormand-Prince steps at one tolerance. Diffrax is timed in both modes, and has the better.
"""

from functools import partial

import numpy as np

from benchmarks.measuring import in_turns, target
from benchmarks.overheads import milliseconds

PEOPLE, TOLERANCE, MAX_STEPS = 1e6, 1e-8, 256
START = np.array([PEOPLE - 20, 10, 10, 0])


def flows(t, groups, rates):
    (susceptible, exposed, infectious, _), (contact, onset, recovery) = groups, rates
    infections, onsets = contact * susceptible * infectious / PEOPLE, onset * exposed
    return [-infections, infections - onsets, onsets - recovery * infectious, recovery * infectious]


def by_scipy(rates, days):
    from scipy.integrate import solve_ivp

    return solve_ivp(
        flows, (0, days[-1]), START, t_eval=days, args=(rates,), rtol=TOLERANCE, atol=TOLERANCE
    ).y


def by_diffrax(adjoint, rates, days):
    import diffrax
    import jax.numpy as jnp

    return diffrax.diffeqsolve(
        diffrax.ODETerm(lambda *arguments: jnp.stack(flows(*arguments))),
        diffrax.Dopri5(),
        t0=0.0,
        t1=days[-1],
        dt0=None,
        y0=START,
        args=rates,
        saveat=diffrax.SaveAt(ts=days),
        stepsize_controller=diffrax.PIDController(rtol=TOLERANCE, atol=TOLERANCE),
        adjoint=adjoint,
        max_steps=MAX_STEPS,
    ).ys.T


def misfit(xp, solve, rates, days, cases):
    return xp.mean((xp.log1p(rates[1] * solve(rates, days)[1]) - xp.log1p(cases)) ** 2)


def diffrax_call(mode, *args):
    import diffrax
    import jax

    jax.config.update("jax_enable_x64", True)
    if mode == "forward":
        loss = partial(misfit, jax.numpy, partial(by_diffrax, diffrax.ForwardMode()))
        both = jax.jacfwd(lambda *args: (loss(*args),) * 2, has_aux=True)
        fn = jax.jit(lambda *args: both(*args)[::-1])
    else:  # with a checkpoint for each step, nothing is computed a third time
        adjoint = diffrax.RecursiveCheckpointAdjoint(MAX_STEPS)
        fn = jax.jit(jax.value_and_grad(partial(misfit, jax.numpy, partial(by_diffrax, adjoint))))
    args = jax.device_put(args)
    return lambda: jax.block_until_ready(fn(*args))


def misfit_call(engine):
    rates, days = np.array([0.5, 0.2, 0.15]), np.arange(120.0)
    data = days, np.random.default_rng(0).poisson(2 + 1e4 * np.exp(-(((days - 80) / 25) ** 2))) * 1.0
    plain = partial(misfit, np, by_scipy)
    if engine == "ours":
        import lazytensor as lt

        call = partial(lt.value_and_grad(plain), rates, *data)
    else:
        call = diffrax_call(engine, rates, *data)
    value, gradient = call()
    slopes = [(plain(rates + step, *data) - plain(rates - step, *data)) / 2e-5 for step in 1e-5 * np.eye(3)]
    np.testing.assert_allclose([value, *gradient], [plain(rates, *data), *slopes], rtol=1e-5)
    return call


def epidemic(options):
    """a fit through solve_ivp and its gradient, beside Diffrax"""
    ours, *modes = in_turns(misfit_call, ["ours", "forward", "reverse"], options)
    name = "Fit of four states through `solve_ivp`, value and gradient: Diffrax / ours"
    return {
        "targets": [target(name, min(modes) / ours, milliseconds(ours=ours, Diffrax=min(modes)), at_least=5)]
    }
