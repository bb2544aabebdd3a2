"""What the server and the runners share of traces. None of it needs OpenTelemetry."""
