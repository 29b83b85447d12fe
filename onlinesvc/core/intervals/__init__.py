"""Intervals around a blend of numbers, under any rule. It may import the rest of the core."""
