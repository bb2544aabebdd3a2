"""The demo's agents. Each runs by itself, and stands in the manual as an example to copy."""
