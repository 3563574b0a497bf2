"""An embedded cluster and cloud on virtual time, for `demo`, `simulate` and most tests."""
