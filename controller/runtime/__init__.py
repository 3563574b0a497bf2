"""The tasks that read the ports, run each pass, and carry out its actions."""
