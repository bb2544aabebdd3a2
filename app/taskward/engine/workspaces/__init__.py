"""Many workspaces in one process, each with a `Runtime` of its own."""
