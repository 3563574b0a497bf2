"""What `init` and `doctor` look at and ask."""
