"""What `xp` stands for in a program. Each has NumPy's names, and one for each row of the op table."""

import functools
import operator
import re

import numpy as np
import scipy.special

import lazytensor as lt
from lazytensor.graph import build
from lazytensor.graph.scalar_ops import OPS
from lazytensor.tensor.tensor import node_of

CREATION = ("constant", "arange", "full", "eye")


def arity(op):
    if isinstance(op.numpy, np.ufunc):
        return op.numpy.nin
    texts = [op.c] if isinstance(op.c, str) else op.c.values()
    return len(set(re.findall(r"\{(\d)\}", " ".join(texts))))


class Plain:
    """NumPy itself."""

    constant = stop_gradient = staticmethod(np.array)
    erf = staticmethod(scipy.special.erf)
    sigmoid = staticmethod(OPS["sigmoid"].numpy)

    def __getattr__(self, name):
        return getattr(np, name, None) or OPS[name].numpy


class Idioms:
    """Statements as expressions."""

    def updated(self, write, x, *args, **options):
        write(x := x.copy(), *args, **options)
        return x

    def assigned(self, x, index, value):
        return self.updated(operator.setitem, x, index, value)

    def chained(self, step, count, x):
        return functools.reduce(step, range(count), x)


class Library(Idioms):
    """lazytensor. A row without a public name is recorded directly."""

    def look_at(self, x):
        """Nothing can be looked at under a trace."""

    def grad_along(self, function, primals, directions):
        """What `jvp` gives for a scalar function, by reverse mode."""
        value, slopes = lt.value_and_grad(function, argnums=tuple(range(len(primals))))(*primals)
        return value, sum(lt.sum(slope * way) for slope, way in zip(slopes, directions, strict=True))

    def __getattr__(self, name):
        return getattr(lt, name, None) or getattr(lt.nn, name, None) or functools.partial(_record, name)


class Lazy(Library):
    """lazytensor outside any trace."""

    look_at = staticmethod(lt.evaluate)


class Dispatched(Library):
    """NumPy's functions, which hand Tensors over to lazytensor."""

    def __getattr__(self, name):
        return getattr(np, name) if hasattr(np, name) and name not in CREATION else super().__getattr__(name)


def _record(name, *operands):
    return lt.Tensor(build.apply(name, *[node_of(operand) for operand in operands]))
