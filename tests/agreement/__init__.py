"""Lets real Slurm mark the planner's work on seeded cases. `make agreement` runs them.

`generator` draws a case, `runner` gives it a rig, `judge` plays it there, and `report` prints the verdicts.
"""
