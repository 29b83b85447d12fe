"""Loading a history into a live pool, once.

Rows are known by their ids, as far back as the pool remembers. With each batch the pool also
commits how far the load has got and a digest of those rows, so a history that starts with them goes
on from there, whatever its length.

Of `backtest`, only this imports the client's pools.
"""

from onlinesvc.analysis.backtest.loading.loader import Loaded, load, settings_of

__all__ = ["Loaded", "load", "settings_of"]
