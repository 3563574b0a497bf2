"""The configuration, modes and files of de.NBI's `autoscaling.py`, translated at the edge."""
