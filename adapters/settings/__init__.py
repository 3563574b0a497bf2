"""Finds the settings file, applies the environment variables, and validates the result."""
