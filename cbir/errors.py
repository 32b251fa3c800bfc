"""Errors whose message is meant for the user: what happened, to what, and what to do."""


class CbirError(Exception):
    """The job could not be done. The command exits with status 1."""


class UsageError(CbirError, ValueError):
    """The request itself is wrong. The command exits with status 2."""


class NotFoundError(CbirError):
    """The collection has no such image."""
