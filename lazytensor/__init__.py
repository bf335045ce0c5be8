"""A lazy tensor compiler: NumPy's answer at compiled speed, with gradients."""
