"""The trace that a task or a run belongs to, and the spans that the server records of it."""
