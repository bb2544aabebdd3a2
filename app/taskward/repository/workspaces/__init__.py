"""The list of workspaces."""
