"""dq, a GPU job queue in a shared folder, as the scheduler."""
