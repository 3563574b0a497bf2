"""The SimpleVM portal of de.NBI, as a Provider."""
