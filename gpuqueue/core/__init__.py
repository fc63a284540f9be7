"""Errors, results, statistics and types that every other layer shares."""
