"""The flags of the `autoscaling` command, built on the commands of `fleetkeeper`."""
