"""Docker Swarm as the scheduler, through the Engine API of a manager."""
