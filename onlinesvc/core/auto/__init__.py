"""The default rule, `auto`, for numbers and for classes. It builds on the rest of the core."""
