"""The real controller on the embedded world, in virtual time, with faults that a test sets one by one."""
