"""The functions and constants that `lazytensor` shares with NumPy. Each family lists its own."""
# ruff: noqa: F403

from lazytensor.frontend.namespace import (
    applying,
    arithmetic,
    bits,
    calculus,
    choosing,
    closeness,
    constants,
    contraction,
    creation,
    dtypes,
    elementwise,
    grids,
    histograms,
    indexing,
    inspection,
    joining,
    matrices,
    moments,
    nan_reductions,
    padding,
    polynomials,
    products,
    quantiles,
    reductions,
    searching,
    sets,
    sorting,
    stacking,
    statistics,
    ufuncs,
    views,
    windows,
    writing,
)
from lazytensor.frontend.namespace.applying import *
from lazytensor.frontend.namespace.arithmetic import *
from lazytensor.frontend.namespace.bits import *
from lazytensor.frontend.namespace.calculus import *
from lazytensor.frontend.namespace.choosing import *
from lazytensor.frontend.namespace.closeness import *
from lazytensor.frontend.namespace.constants import *
from lazytensor.frontend.namespace.contraction import *
from lazytensor.frontend.namespace.creation import *
from lazytensor.frontend.namespace.dtypes import *
from lazytensor.frontend.namespace.elementwise import *
from lazytensor.frontend.namespace.grids import *
from lazytensor.frontend.namespace.histograms import *
from lazytensor.frontend.namespace.indexing import *
from lazytensor.frontend.namespace.inspection import *
from lazytensor.frontend.namespace.joining import *
from lazytensor.frontend.namespace.matrices import *
from lazytensor.frontend.namespace.moments import *
from lazytensor.frontend.namespace.nan_reductions import *
from lazytensor.frontend.namespace.padding import *
from lazytensor.frontend.namespace.polynomials import *
from lazytensor.frontend.namespace.products import *
from lazytensor.frontend.namespace.quantiles import *
from lazytensor.frontend.namespace.reductions import *
from lazytensor.frontend.namespace.searching import *
from lazytensor.frontend.namespace.sets import *
from lazytensor.frontend.namespace.sorting import *
from lazytensor.frontend.namespace.stacking import *
from lazytensor.frontend.namespace.statistics import *
from lazytensor.frontend.namespace.ufuncs import *
from lazytensor.frontend.namespace.views import *
from lazytensor.frontend.namespace.windows import *
from lazytensor.frontend.namespace.writing import *

__all__: list[str] = []
__all__ += applying.__all__
__all__ += arithmetic.__all__
__all__ += bits.__all__
__all__ += calculus.__all__
__all__ += choosing.__all__
__all__ += closeness.__all__
__all__ += constants.__all__
__all__ += contraction.__all__
__all__ += creation.__all__
__all__ += dtypes.__all__
__all__ += elementwise.__all__
__all__ += grids.__all__
__all__ += histograms.__all__
__all__ += indexing.__all__
__all__ += inspection.__all__
__all__ += joining.__all__
__all__ += matrices.__all__
__all__ += moments.__all__
__all__ += nan_reductions.__all__
__all__ += padding.__all__
__all__ += polynomials.__all__
__all__ += products.__all__
__all__ += quantiles.__all__
__all__ += reductions.__all__
__all__ += searching.__all__
__all__ += sets.__all__
__all__ += sorting.__all__
__all__ += stacking.__all__
__all__ += statistics.__all__
__all__ += ufuncs.__all__
__all__ += views.__all__
__all__ += windows.__all__
__all__ += writing.__all__
