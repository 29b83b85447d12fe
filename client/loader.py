"""Installed as `onlinesvc.py`. It gives way to the full package, or else loads the client's copy.

A `.pth` file alone would do, but those are not read from a folder made by `pip install --target`.
"""

import sys
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

_folders = [*sys.path, Path(__file__).with_name("onlinesvc_client")]
_places = (Path(folder, "onlinesvc", "__init__.py") for folder in _folders)
_spec = spec_from_file_location(__name__, next(filter(Path.is_file, _places)))
sys.modules[__name__] = _package = module_from_spec(_spec)
_spec.loader.exec_module(_package)
