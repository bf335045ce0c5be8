"""Choosing among arrays."""

__all__: list[str] = []
