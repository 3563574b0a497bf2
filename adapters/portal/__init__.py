"""The Provider for de.NBI's SimpleVM portal."""
