"""The built-in ray tracer."""
