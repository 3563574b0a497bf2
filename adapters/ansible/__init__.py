"""Ansible as a Configurator, run here or on the head node."""
