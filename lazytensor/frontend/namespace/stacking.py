"""Stacking and splitting."""

__all__: list[str] = []
