"""The work behind `simulate`: reading jobs and flavors, and replaying them with `adapters.simulation`."""
