"""Transforms that derive one graph from another."""
