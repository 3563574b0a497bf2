"""What a waiting job will cost, and when it will end. No decision depends on it."""
