"""The functions and constants that `lazytensor` shares with NumPy. Each family lists its own."""
# ruff: noqa: F403

from lazytensor.numpy import (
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
from lazytensor.numpy.applying import *
from lazytensor.numpy.arithmetic import *
from lazytensor.numpy.bits import *
from lazytensor.numpy.calculus import *
from lazytensor.numpy.choosing import *
from lazytensor.numpy.closeness import *
from lazytensor.numpy.constants import *
from lazytensor.numpy.contraction import *
from lazytensor.numpy.creation import *
from lazytensor.numpy.dtypes import *
from lazytensor.numpy.elementwise import *
from lazytensor.numpy.grids import *
from lazytensor.numpy.histograms import *
from lazytensor.numpy.indexing import *
from lazytensor.numpy.inspection import *
from lazytensor.numpy.joining import *
from lazytensor.numpy.matrices import *
from lazytensor.numpy.moments import *
from lazytensor.numpy.nan_reductions import *
from lazytensor.numpy.padding import *
from lazytensor.numpy.polynomials import *
from lazytensor.numpy.products import *
from lazytensor.numpy.quantiles import *
from lazytensor.numpy.reductions import *
from lazytensor.numpy.searching import *
from lazytensor.numpy.sets import *
from lazytensor.numpy.sorting import *
from lazytensor.numpy.stacking import *
from lazytensor.numpy.statistics import *
from lazytensor.numpy.ufuncs import *
from lazytensor.numpy.views import *
from lazytensor.numpy.windows import *
from lazytensor.numpy.writing import *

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
