"""The old script's PID file, CSV log and database of run times."""
