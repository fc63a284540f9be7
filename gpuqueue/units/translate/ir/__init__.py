"""The typed form of a unit, between Python and C++."""
