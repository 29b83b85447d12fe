from onlinesvc.engine import filters, index


def tiny_index(patch, run):
    """Runs are sealed and given up all the time, and their filters are often wrong."""
    patch.setattr(index, "RUN", run)
    patch.setattr(index, "_BUCKET_BITS", 1)
    patch.setattr(filters, "_LOG_BITS", 5)
