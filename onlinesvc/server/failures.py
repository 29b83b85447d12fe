"""What a caller is told of an error."""

import logging

from onlinesvc.errors import Error

log = logging.getLogger(__name__)


def explained(error: BaseException) -> Error:
    """An error that is not ours is logged, and its details are kept from the caller."""
    if isinstance(error, Error):
        return error
    log.error("a call failed unexpectedly", exc_info=error)
    return Error("the server failed unexpectedly; its log has the details")
