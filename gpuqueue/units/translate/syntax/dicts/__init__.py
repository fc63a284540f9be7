"""Dicts and sets. None of their operations takes a step."""
