"""`taskward connect`: what to paste so that an agent CLI joins a team."""
