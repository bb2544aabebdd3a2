"""Schedules: when their slots come, and which of those fire."""
