"""A simulated cluster and cloud in virtual time, for `demo`, `simulate` and most tests."""
