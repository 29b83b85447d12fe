"""Rules that choose among arms, one to a file, and the learner that draws from them.

They share the core's loop, and its handling of states and keys.
"""
