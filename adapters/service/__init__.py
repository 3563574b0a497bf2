"""Opens the adapters that the settings name, and runs the controller on them."""
