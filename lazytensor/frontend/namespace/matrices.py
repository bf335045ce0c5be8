"""Diagonals, and products beyond the matrix product."""

__all__: list[str] = []
