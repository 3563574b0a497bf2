"""Programs that are sent, as text, to the machine where Ansible runs.

That may be a head node with Python 3.8 and without fleetkeeper, so each file is self-contained and never imported.
"""
