"""`auto` for numbers."""

from onlinesvc.core import keys
from onlinesvc.core.rules.ml_poly import RULE as RULE

METHOD = keys.with_keys("auto-numbers", keys.plain(RULE), keys.plain(RULE))
