"""The copy of a unit that the python device runs."""
