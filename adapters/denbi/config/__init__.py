"""The old script's `autoscaling_config.yaml` and its modes, translated into fleetkeeper's settings."""
