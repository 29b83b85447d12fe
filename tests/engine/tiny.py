from onlinesvc.engine import edits, filters, index, ledger, queues


def tiny_index(patch, run):
    """Runs are sealed and given up all the time, and their filters are often wrong."""
    patch.setattr(index, "RUN", run)
    patch.setattr(index, "_BUCKET_BITS", 1)
    patch.setattr(filters, "_LOG_BITS", 5)


def tiny_edits(patch, longest):
    """Most changes to ledgers are logged, and the log's records come and go all the time."""
    patch.setattr(ledger, "is_scattered", lambda changes, _: changes % 4 > 0)
    patch.setattr(edits, "_LONGEST", longest)
    patch.setattr(queues, "_CHUNK", 16)
    patch.setattr(queues, "_BYTES", 8 * 16)
