"""Workloads and flavors, from the files and the accounting that users have."""
