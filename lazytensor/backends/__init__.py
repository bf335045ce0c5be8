"""Ways to run a graph: as generated C, or on the NumPy reference evaluator."""

from lazytensor.backends.executable import Executable, optimized, prepare

__all__ = ["Executable", "optimized", "prepare"]
