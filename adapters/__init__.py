"""The adapters for all that the controller talks to, and the packages that configure and run them."""
