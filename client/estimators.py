"""Stands in for the full package's module, to say what is missing."""

from onlinesvc.client.distribution import require_full

require_full("onlinesvc.estimators")
