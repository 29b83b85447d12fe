"""What another policy would have earned, judged from logged decisions and their probabilities.

It imports NumPy, `tables` and `errors` only.
"""
