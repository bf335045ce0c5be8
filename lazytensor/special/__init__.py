"""Special functions, named as in `scipy.special`."""

from lazytensor.special.elementwise import (
    digamma,
    entr,
    erf,
    erfc,
    expit,
    gammaln,
    log_expit,
    log_ndtr,
    logit,
    ndtr,
    psi,
    xlog1py,
    xlogy,
)
from lazytensor.special.normalising import log_softmax, logsumexp, softmax

__all__ = [
    "digamma", "entr", "erf", "erfc", "expit", "gammaln", "log_expit", "log_ndtr", "log_softmax", "logit",
    "logsumexp", "ndtr", "psi", "softmax", "xlog1py", "xlogy",
]  # fmt: skip


def __dir__() -> list[str]:
    return __all__
