"""Settings and commands: the only place that wires the adapters to the controller."""
