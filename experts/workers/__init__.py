"""Models in processes of their own, so that one which hangs, crashes or grows harms no other.

A worker has limits on memory and time. It is no sandbox.
"""

from experts.workers.background import background_loop
from experts.workers.messages import Raised
from experts.workers.process import MEMORY, Killed, Stopped, Worker

__all__ = ["MEMORY", "Killed", "Raised", "Stopped", "Worker", "background_loop"]
