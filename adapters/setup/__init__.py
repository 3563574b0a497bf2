"""The work behind `init` and `doctor`."""
