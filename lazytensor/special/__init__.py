"""Special functions, named as in `scipy.special`."""

__all__: list[str] = []
