"""Models wrapped as experts, and ways to build them.

Never imports onlinesvc, and imports a model's library only when such a model is loaded.
"""

from experts.hosts import Hosts
from experts.inspection import Description, inspect
from experts.loading import load
from experts.protocol import Expert, FeatureError, Features, Learning, ModelError
from experts.saving import dump

__all__ = [
    "Description",
    "Expert",
    "FeatureError",
    "Features",
    "Hosts",
    "Learning",
    "ModelError",
    "dump",
    "inspect",
    "load",
]
