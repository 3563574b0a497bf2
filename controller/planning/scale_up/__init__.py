"""Which workers to launch for the waiting jobs, the minimum and the spares. `scaling` runs the stages."""
