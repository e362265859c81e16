"""The one exception that callers are meant to catch."""

import difflib
import importlib
from collections.abc import Iterable
from types import ModuleType


class UserError(ValueError):
    """A fault in the caller's input. The message names the file, row or key and the way out."""


class AllLearned(UserError):
    """A model has learned every labelled post that it was to be scored on."""


def nearest(name: str, known: Iterable[str]) -> str:
    return difflib.get_close_matches(name, list(known), n=1, cutoff=0)[0]


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise UserError(
            f"{purpose} needs the '{extra}' extra. In the project's folder run: pip install '.[{extra}]'"
        ) from error
