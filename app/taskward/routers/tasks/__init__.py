"""The routes of tasks, with their batches, claims, handoffs and queues."""
