"""Logs, notifications, metrics, stored samples and the report that is drawn from them."""
