"""Calls whose faults the callee's source does not show: a missing back end."""

import pytest

from tests.environments import brief, write_files

TRANSFORMERS = """
import importlib.util

def requires_backends(holder, backends):
    for name in backends if isinstance(backends, list) else [backends]:
        if importlib.util.find_spec(name) is None:
            raise ImportError(name)

class Tokenizer:
    def __init__(self):
        requires_backends(self, ["sentencepiece"])
"""
PROGRAM = "from transformers import Tokenizer\nTokenizer()"


@pytest.mark.parametrize("installed", [False, True])
def test_a_back_end_that_a_class_requires(env, check, installed):
    env.install("transformers", "4.40.0", {"transformers/__init__.py": TRANSFORMERS})
    if installed:
        env.install("sentencepiece", "0.2.0", {"sentencepiece.py": ""})
    write_files(".", {"train.py": PROGRAM})
    assert (env.run(PROGRAM).returncode == 0) == installed
    expected = [] if installed else [("missing-backend", "error", "sentencepiece", "transformers")]
    assert brief(check("--for", "train.py")) == expected
