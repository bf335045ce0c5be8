"""Linear algebra, named as in `numpy.linalg`."""

__all__: list[str] = []
