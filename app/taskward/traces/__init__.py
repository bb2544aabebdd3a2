"""Sends spans to an OpenTelemetry collector, for the server and the runners."""
