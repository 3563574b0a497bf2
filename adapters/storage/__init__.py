"""The state folder: the status file, the journal, the lock, and what the controller publishes."""
