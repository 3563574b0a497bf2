"""Everything that stands in for de.NBI's `autoscaling.py`, which the code calls the old script."""
