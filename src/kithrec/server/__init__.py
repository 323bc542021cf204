"""The HTTP service: parse, call, print."""
