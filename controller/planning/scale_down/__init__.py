"""Whether each worker stays or goes, and the next safe step toward that."""
