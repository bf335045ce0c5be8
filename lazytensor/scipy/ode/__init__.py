"""Initial value problems, by SciPy's methods and with its step control.

A derivative is that of the steps taken, whose sizes count as constants.
"""
