"""SciPy's functions and objects, for traced values. Users call SciPy's own, and `table.py` finds these.

No file here imports SciPy until it runs, and then only what the user's program has needed.
"""
