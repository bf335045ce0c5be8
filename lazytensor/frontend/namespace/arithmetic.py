"""Elementwise functions that are compositions of others."""

__all__: list[str] = []
