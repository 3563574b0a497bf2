"""A cluster that behaves like one of BiBiGrid, on the rig."""
