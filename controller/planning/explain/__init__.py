"""The reason for every waiting job and every node, and the problems to report."""
