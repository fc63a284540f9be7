"""Chooses the schedule of each GPU launch."""
