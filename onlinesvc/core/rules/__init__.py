"""The rules that turn regrets into weights, one a file. They import the rest of the core only."""
