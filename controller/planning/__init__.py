"""The second pure step of a pass: from a snapshot and the memory to a plan. `planner` names the stages."""
