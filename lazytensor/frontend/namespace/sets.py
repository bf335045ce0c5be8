"""Set functions."""

__all__: list[str] = []
