"""`kind: none`: a cluster without a provider, or without a configurator."""
