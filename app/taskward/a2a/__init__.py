"""The A2A front door. The SDK is loaded at its first request, so a server that gets none pays nothing."""

import os

# The SDK's deprecated tracing wraps every call, even with nothing to collect the spans.
os.environ.setdefault("OTEL_INSTRUMENTATION_A2A_SDK_ENABLED", "false")
