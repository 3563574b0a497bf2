"""The Configurator that runs an Ansible playbook, locally or on the head node."""
