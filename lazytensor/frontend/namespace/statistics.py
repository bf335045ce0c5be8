"""Averages, covariances and counts."""

__all__: list[str] = []
