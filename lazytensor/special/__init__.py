"""Special functions, named as in `scipy.special`. Each file lists its own."""
# ruff: noqa: F403

from lazytensor.special import bessel, elementwise, gammas, incomplete, losses, normal, normalising, powers
from lazytensor.special.bessel import *
from lazytensor.special.elementwise import *
from lazytensor.special.gammas import *
from lazytensor.special.incomplete import *
from lazytensor.special.losses import *
from lazytensor.special.normal import *
from lazytensor.special.normalising import *
from lazytensor.special.powers import *

__all__: list[str] = []
__all__ += bessel.__all__
__all__ += elementwise.__all__
__all__ += gammas.__all__
__all__ += incomplete.__all__
__all__ += losses.__all__
__all__ += normal.__all__
__all__ += normalising.__all__
__all__ += powers.__all__


def __dir__() -> list[str]:
    return __all__
