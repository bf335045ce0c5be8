"""A lazy tensor compiler: NumPy's answer at compiled speed, with gradients."""

import numpy as _numpy

from lazytensor import cache, fft, lib, linalg, nn, optim, random, special, tree
from lazytensor import dask as dask  # not in __all__, where it would hide Dask itself
from lazytensor import numpy as _namespace
from lazytensor.custom_ops.definition import custom_op
from lazytensor.errors import LazyTensorError
from lazytensor.errors import UnsupportedAttributeError as _Unsupported
from lazytensor.functional.checking import check_grad
from lazytensor.functional.collate import collate
from lazytensor.functional.custom_vjp import custom_vjp
from lazytensor.functional.derive import grad, gradients, stop_gradient, value_and_grad
from lazytensor.functional.directional import jvp, vjp
from lazytensor.functional.jacobians import hessian, jacobian
from lazytensor.functional.loops import cond, fori_loop, scan, while_loop
from lazytensor.functional.vmap import vmap
from lazytensor.linalg import polynomials as _polynomials
from lazytensor.linalg.polynomials import polyfit, roots
from lazytensor.numpy import *  # noqa: F403
from lazytensor.numpy import dispatch as _dispatch
from lazytensor.programs.jit import jit
from lazytensor.programs.program import Program, compile, load
from lazytensor.scipy import capturing as _scipy  # noqa: F401
from lazytensor.settings import set_num_threads
from lazytensor.tensor.inputs import asarray, constant, evaluate, from_dlpack, placeholder
from lazytensor.tensor.methods import registry as _registry
from lazytensor.tensor.recording import Recording as Graph
from lazytensor.tensor.tensor import Tensor
from lazytensor.version import VERSION as _VERSION

__version__ = _VERSION

__all__ = [
    "Graph",
    "LazyTensorError",
    "Program",
    "Tensor",
    "asarray",
    "cache",
    "check_grad",
    "collate",
    "compile",
    "cond",
    "constant",
    "custom_op",
    "custom_vjp",
    "evaluate",
    "fft",
    "fori_loop",
    "from_dlpack",
    "grad",
    "gradients",
    "hessian",
    "jacobian",
    "jit",
    "jvp",
    "lib",
    "linalg",
    "load",
    "nn",
    "optim",
    "placeholder",
    "polyfit",
    "random",
    "roots",
    "scan",
    "set_num_threads",
    "special",
    "stop_gradient",
    "tree",
    "value_and_grad",
    "vjp",
    "vmap",
    "while_loop",
]
__all__ += _namespace.__all__

_registry.update({name: getattr(special, name) for name in ("erf", "erfc", "gamma", "gammaln")})
_dispatch.mirror("numpy", _polynomials)
_dispatch.mirror("numpy.fft", fft)
_dispatch.mirror("numpy.linalg", linalg)
_dispatch.mirror("numpy.lib.stride_tricks", _namespace)
_dispatch.mirror("scipy.special", special)


def __getattr__(name: str) -> object:
    if name == "save":  # the natural guess, beside `load`
        raise _Unsupported(
            "lazytensor does not support numpy.save. Write program.save(path) for what lt.load reads, "
            "or call NumPy's on x.numpy()"
        )
    if name in _numpy.__all__ and not name.startswith("_"):
        raise _Unsupported(
            f"lazytensor does not support numpy.{name}. Write it with supported functions, or use NumPy's "
            "on NumPy arrays outside the traced code (x.numpy())"
        )
    raise AttributeError(f"module 'lazytensor' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "dask", "__version__"]
