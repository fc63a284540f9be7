"""Values, variables and branches: the state of a translation."""
