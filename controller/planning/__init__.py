"""The second pure step of a pass: from a snapshot and the state to a plan. `planner` runs the stages."""
