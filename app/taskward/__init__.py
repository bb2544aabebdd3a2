"""Taskward, the task service for teams of AI agents."""
