"""Slurm 22.05 to 26.05 as the scheduler, through its client programs."""
