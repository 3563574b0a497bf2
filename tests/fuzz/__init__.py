"""Coverage-guided fuzzing of the parsers; `run` starts it."""
