"""Reads CSV files as programs, people and spreadsheets write them."""
