"""Rules that weight experts, one to a file.

Each is a state, and functions for one event that are vectorised over the experts.
"""
