"""Turn detectors' scores, on any scale, into probabilities that improve with each label.

A score becomes an input: the asinh of its running z-score. A logistic curve of that input is
fitted by online Newton steps. The state has a row for each detector, and rows are independent,
so a detector is added or removed with its row.
"""

import numpy as np

from experts.protocol import Floats

WIDTH = 10
