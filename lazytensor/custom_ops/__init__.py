"""Scalar operations made from a user's C."""
