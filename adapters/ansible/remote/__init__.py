"""Programs that are sent, as text, to the machine where Ansible runs.

That may be a head node with Python 3.8 and without fleetkeeper, so each file stands alone, and none is imported here.
"""
