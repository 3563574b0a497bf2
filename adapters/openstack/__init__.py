"""The provider for OpenStack: workers are servers in one project."""
