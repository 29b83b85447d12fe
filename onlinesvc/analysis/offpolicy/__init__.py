"""What another policy would have earned, judged from logged decisions and their probabilities.

It imports `experts`, `tables` and the terminal's part of `charts`, and never the core.
"""
