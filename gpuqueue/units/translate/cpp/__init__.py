"""Prints the IR as C++. No other stage spells any."""
