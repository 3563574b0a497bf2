"""The autoscaler itself. It reaches the outside only through `controller.ports`."""
