"""Plumbing that several adapters need."""
