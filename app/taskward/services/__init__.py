"""The use cases. Each is a plain function of a transaction: load, ask the domain, swap, add the event."""
