"""From a file and variables to checked settings."""
