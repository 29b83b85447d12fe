"""Builds `onlinesvc-client` from the project's own source.

Its copy of the package lies in a folder of its own, so it shares no file with `onlinesvc`, and
either can be installed, upgraded or removed beside the other.
"""

import tomllib
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.metadata.plugin.interface import MetadataHookInterface

HERE = Path(__file__).parent
ROOT = HERE / "project" if (HERE / "project").exists() else HERE.parent  # an sdist has a copy
MODULES = ["__init__", "addresses", "errors", "identity", "limits", "names", "wire"]
PATTERNS = [
    *(f"{module}.py" for module in MODULES),
    "py.typed",
    "client/*.py",
    "v1/__init__.py",
    "v1/service_pb2.py*",
]


class Version(MetadataHookInterface):
    def update(self, metadata):
        project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
        metadata["version"] = project["version"]


class Files(BuildHookInterface):
    def initialize(self, version, build_data):
        shared = [file for pattern in PATTERNS for file in (ROOT / "onlinesvc").glob(pattern)]
        shared.append(ROOT / "LICENSE")
        if self.target_name == "sdist":
            folder, shared, own = "project", [*shared, ROOT / "pyproject.toml"], {}
        else:
            folder = "onlinesvc_client"
            own = {
                "loader.py": "onlinesvc.py",
                "estimators.py": f"{folder}/onlinesvc/estimators.py",
                "onlinesvc_client.pth": "onlinesvc_client.pth",
            }
        build_data["force_include"] |= {
            **{str(file): f"{folder}/{file.relative_to(ROOT).as_posix()}" for file in shared},
            **{str(HERE / name): target for name, target in own.items()},
        }
