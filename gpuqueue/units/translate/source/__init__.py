"""Finds a function's text, and what it reads outside itself."""
