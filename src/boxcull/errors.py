"""The errors that boxcull raises on purpose."""

import importlib
from types import ModuleType


class InputError(ValueError):
    """An argument or file is not what was expected. The message names it, and says what would do."""


class MissingExtraError(ImportError):
    """An optional dependency is not installed. The message gives the command that installs it."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import `module`, which comes with boxcull's optional `extra`."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f'this needs {module}, which did not load ({error}). In a clone of boxcull, run: pip install ".[{extra}]"'
        ) from error
