"""The URLs of `TASKWARD_NOTIFY`, and calls of Apprise. It knows nothing of tasks."""
