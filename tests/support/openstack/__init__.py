"""A throw-away OpenStack of real services, and what connects it to the Slurm rig."""
