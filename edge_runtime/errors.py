"""The error that a user can mend."""

import shlex
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class SomasoundError(Exception):
    """Bad input or a failed device. The message is one line: the cause, then the mend."""


def install_hint(extra: str) -> str:
    """pip finds an extra in the somasound that is installed, so this needs no checkout."""
    return f'run: {shlex.quote(sys.executable)} -m pip install "somasound[{extra}]"'


def describe_invalid(error: "ValidationError") -> str:
    """Put a validation failure on one line that names each key, its value and the rule."""
    problems = []
    for problem in error.errors():
        key = ".".join(str(part) for part in problem["loc"])
        if isinstance(problem["input"], str | int | float) and key:
            key += f" = {problem['input']!r:.60}"
        message = problem["msg"].removeprefix("Value error, ")
        problems.append(f"{key}: {message}" if key else message)
    return "; ".join(problems)
