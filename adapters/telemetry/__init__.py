"""What the controller tells the outside: logs, notifications, metrics, samples and the report."""
