"""What users touch: Tensor, the NumPy namespace, tracing, and the public Graph and Program."""
