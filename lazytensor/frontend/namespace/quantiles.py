"""Medians and quantiles."""

__all__: list[str] = []
