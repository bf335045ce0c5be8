"""Graph -> Schedule: what is stored, what runs together, in which loops and in which memory."""

from lazytensor.schedule.schedule import Schedule

__all__ = ["Schedule"]
