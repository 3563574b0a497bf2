"""Judges a storm by docs/promises.md.

It knows the world, the settings, what people have asked for, and the calls that the controller makes. It reads nothing
that the controller has stored or concluded, and borrows none of its constants: the allowances here are those of the
docs.
"""
