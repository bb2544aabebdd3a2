"""What client and server share about workspaces."""
