"""The package's error, and the warnings that results carry."""

from dataclasses import dataclass


class InfophaseError(Exception):
    """A problem that the user can put right: one line with the file, the cause and the remedy."""


@dataclass(frozen=True)
class Notice:
    """A warning: `code` is a stable snake_case name for pipelines, `message` is for people."""

    code: str
    message: str
