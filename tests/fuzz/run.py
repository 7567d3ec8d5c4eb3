"""Fuzzes one parser with atheris, which the `fuzz` extra installs.

    python -m tests.fuzz.run TARGET CORPUS_FOLDER [libFuzzer's options, such as -max_total_time=600]

The folder is seeded, and grows. An input that crashes or hangs is written to the current folder, and naming
that file in place of the folder runs it again.
"""

import os
import sys
from pathlib import Path
from random import Random

import atheris

LIMITS = ("-max_len=65536", "-timeout=20", "-rss_limit_mb=1024")


def main(name="", corpus="", *options):
    os.environ["ENVDOCTOR_DEBUG"] = "1"
    # The hook stays in place, since much of envdoctor is imported only when an input needs it.
    atheris.instrument_imports(include=["envdoctor"]).__enter__()
    from tests.fuzz.targets import TARGETS

    if name not in TARGETS or not corpus:
        sys.exit(f"{__doc__}\nTargets: {' '.join(TARGETS)}")
    target = TARGETS[name]
    if not Path(corpus).is_file():
        Path(corpus).mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(target.seeds()):
            Path(corpus, f"seed-{number}").write_bytes(seed)

    def mutate(data, limit, seed):
        return (target.damage(data, Random(seed)) if seed % 3 else atheris.Mutate(data, limit))[:limit]

    atheris.Setup([sys.argv[0], corpus, *LIMITS, *options], target.run, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
