"""Tries claims that something fails. It runs in the examined Python, with the claims as JSON in a file.

python claims.py CLAIMS OUTCOMES [PRELOADED]
"""

import contextlib
import importlib
import inspect
import json
import os
import signal
import sys

SECONDS = 600


def resolve(module, name):
    found = importlib.import_module(module)
    for part in filter(None, name.split(".")):
        found = getattr(found, part)
    return found


def accepts(module, name, keyword):
    inspect.signature(resolve(module, name)).bind_partial(**{keyword: None})


def is_optional(module, name, parameter):
    found = inspect.signature(resolve(module, name)).parameters.get(parameter)
    assert found is None or found.default is not found.empty, f"{parameter} is required"


def outcome(claim):
    """Return the error that the claim's statement raises after the imports before it, or "" if it works."""
    names = {"resolve": resolve, "accepts": accepts, "is_optional": is_optional}
    for statement in claim["before"]:
        with contextlib.suppress(BaseException):
            exec(statement, names)
    try:
        exec(claim["statement"], names)
    except BaseException as error:
        return f"{type(error).__name__}: {error}"[:300]
    return ""


def main(claims, outcomes, preloaded=None):
    del sys.path[0]
    if preloaded:
        with contextlib.suppress(BaseException):
            importlib.import_module(preloaded)
    with open(claims) as file:
        for number, claim in enumerate(json.load(file)):
            if not (child := os.fork()):
                signal.alarm(SECONDS)
                result = json.dumps([number, outcome(claim)])
                with open(outcomes, "a") as results:
                    print(result, file=results)
                os._exit(0)
            os.waitpid(child, 0)


if __name__ == "__main__":
    main(*sys.argv[1:])
