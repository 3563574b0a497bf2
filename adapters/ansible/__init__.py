"""Ansible, through ansible-runner, as a Configurator."""
