"""`taskward demo`: a scripted team on a throw-away server, through the real runners."""
