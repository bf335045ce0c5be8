"""Special functions, named as in `scipy.special`."""

from lazytensor.special.elementwise import (
    digamma,
    erf,
    erfc,
    expit,
    gammaln,
    log_ndtr,
    logit,
    ndtr,
    psi,
    xlogy,
)
from lazytensor.special.normalising import log_softmax, logsumexp, softmax

__all__ = [
    "digamma", "erf", "erfc", "expit", "gammaln", "log_ndtr", "log_softmax", "logit", "logsumexp", "ndtr",
    "psi", "softmax", "xlogy",
]  # fmt: skip


def __dir__() -> list[str]:
    return __all__
