"""The reply types of notifications."""
