"""Readers that build a simulation's workload and flavors from users' files and accounting data."""
