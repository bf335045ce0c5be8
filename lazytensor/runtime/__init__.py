"""Compiling C, keeping it on disk, and running plans."""
