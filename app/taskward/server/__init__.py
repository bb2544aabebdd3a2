"""Puts the parts together into one process."""
