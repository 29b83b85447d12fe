"""One module for each kind of model, with a `load(data, classes)` that `experts.loading` lists.

Each may import its own library and the modules of `experts`, and is itself imported on demand.
"""
