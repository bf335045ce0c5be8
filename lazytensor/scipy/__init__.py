"""SciPy's functions and objects, for traced values. Users call SciPy's own, and `table.py` finds these.

No file here imports SciPy until it runs, and then only what the user's program has needed.
"""

# Saved programs and cached plans find these files' operations by name.
from lazytensor.scipy import banded as banded
from lazytensor.scipy import factorisations as factorisations
from lazytensor.scipy import sparse_ops as sparse_ops
