"""Each engine turns a program and its NumPy inputs into a call to time.

A peer gets its own array type, prepared outside the timing; lazytensor takes and returns NumPy arrays.
Every call allocates its results.
"""

from functools import partial

import numpy as np

OURS = "lazytensor"
COMPILERS = ("jax", "inductor")


def jitted(workload):
    import lazytensor as lt

    return lt.jit(workload.job(lt, lt.value_and_grad))


def lazytensor_engine(workload, args):
    fn = jitted(workload)
    return lambda: fn(*args)


def numpy_engine(workload, args):
    return None if workload.wrt else lambda: workload.fn(np, *args)


def jax_engine(workload, args):
    import jax

    jax.config.update("jax_enable_x64", True)
    fn = jax.jit(workload.job(jax.numpy, jax.value_and_grad))
    args = jax.device_put(args)
    return lambda: jax.block_until_ready(fn(*args))


def torch_engine(workload, args, compiled=False):
    import array_api_compat.torch as xp
    import torch
    from torch.fx.experimental.proxy_tensor import make_fx

    def value_and_grad(fn, argnums):
        return lambda *a: torch.func.grad_and_value(fn, argnums=argnums)(*a)[::-1]

    args = [torch.from_numpy(a) for a in args]
    fn = workload.job(xp, value_and_grad)
    if compiled:
        fn = torch.compile(make_fx(fn)(*args), fullgraph=True, dynamic=False)
    return lambda: fn(*args)


def numba_engine(workload, args):
    if workload.by_hand is None:
        return None
    import numba

    fn = numba.njit(workload.by_hand)
    return lambda: fn(*args)


ENGINES = {
    OURS: lazytensor_engine,
    "numpy": numpy_engine,
    "jax": jax_engine,
    "torch": torch_engine,
    "inductor": partial(torch_engine, compiled=True),
    "numba": numba_engine,
}
