"""Frozen values. Times are seconds since the epoch, durations are seconds, and sizes are MiB."""
