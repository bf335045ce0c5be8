"""Transforms of functions: loops, `vmap` and derivatives."""
