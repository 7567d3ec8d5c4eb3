"""The names that identify the person and the machine behind a snapshot. Never stored."""

from __future__ import annotations

from dataclasses import field

from envdoctor.util.records import frozen


@frozen
class Identity:
    """Empty for a file or an image, whose names can only be guessed from its paths."""

    homes: tuple[str, ...] = ()  # spellings of the user's home folder
    account_home: str | None = None  # the home of the login account, where HOME points elsewhere
    users: tuple[str, ...] = ()  # the user's own login names
    others: tuple[str, ...] = ()  # other people who own the environment or the project
    hosts: tuple[str, ...] = ()
    variables: tuple[tuple[str, str], ...] = field(default=(), repr=False)  # any may hold a secret
