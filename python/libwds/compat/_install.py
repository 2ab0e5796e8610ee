"""Makes `import webdataset` give this package."""

import importlib
import pathlib
import pkgutil
import sys

from .._errors import UsageError


def install() -> None:
    """Makes `import webdataset` give `libwds.compat`, also in the processes that this one starts as workers.

    Call it before anything imports `webdataset`. The real package need not be installed.
    """
    package = sys.modules["libwds.compat"]
    alias_folder = pathlib.Path(__file__).with_name("_alias")
    present = sys.modules.get("webdataset", package)
    if present is not package and pathlib.Path(present.__file__ or "").parent != alias_folder:
        raise UsageError(
            "webdataset has already been imported, and the modules that did so would keep using it; "
            "call libwds.compat.install() before you import them"
        )
    sys.modules["webdataset"] = package
    for found in pkgutil.iter_modules(package.__path__):
        if not found.name.startswith("_"):
            sys.modules[f"webdataset.{found.name}"] = importlib.import_module(f"libwds.compat.{found.name}")
    # A spawned worker starts with no modules, but multiprocessing gives it our search path.
    if str(alias_folder) not in sys.path:
        sys.path.insert(0, str(alias_folder))
