"""The A2A front door. The SDK is loaded at its first request, so a server that gets none pays nothing."""
