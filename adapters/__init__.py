"""One folder for each outside thing that the controller talks to."""
