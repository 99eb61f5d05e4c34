"""Optional dependencies."""

from collections.abc import Iterator
from contextlib import contextmanager


class MissingExtraError(ModuleNotFoundError):
    """Its message has the install command."""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Put the imports of an optional dependency inside this."""
    try:
        yield
    except ModuleNotFoundError as error:
        message = f'This needs {error.name}. In the scratchnet checkout, run: pip install ".[{extra}]"'
        raise MissingExtraError(message, name=error.name) from error
