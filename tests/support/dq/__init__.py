"""A dq installation for tests: its folder, and real SSH hosts with stand-ins for GPUs and the backend."""
