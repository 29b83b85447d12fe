"""The commands. They may import everything else, inside a command so that `--help` is quick."""
