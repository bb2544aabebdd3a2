"""Workspaces, as the built-in `admin` manages them."""
