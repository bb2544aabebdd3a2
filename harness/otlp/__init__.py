"""OpenTelemetry's protocol, from the receiving end."""
