"""Blend models, or choose among them, and learn from outcomes as they arrive."""
