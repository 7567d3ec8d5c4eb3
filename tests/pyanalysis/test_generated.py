"""Generated programs that really run must get no error. ENVDOCTOR_SEEDS=FIRST:END tries others."""

import os

import pytest

from envdoctor.api.examine import Request, examine
from tests.environments import write_files
from tests.pyanalysis.generated import generate

SEEDS = range(*map(int, os.environ.get("ENVDOCTOR_SEEDS", "0:150").split(":")))


def works(source):
    try:
        exec(source, {})
    except (ImportError, AttributeError):
        return False
    return True


def predicted_to_fail(env, sources, kind):
    """Return the names of the sources that get an error, as scripts or as the modules of installed packages."""
    if kind == "library":
        for name, source in sources.items():
            env.install(name, "1.0", {f"{name}.py": source})
    else:
        write_files(".", {f"{name}.py": source for name, source in sources.items()})
    snapshot = examine(Request(str(env), program=None if kind == "library" else ".", folder=os.getcwd(), cache=False))
    assert [one for one in snapshot.skipped if one.check in ("imports", "calls")] == []
    paths = [fault.path for fault in snapshot.imports.faults]
    paths += [fault.chain[0].path for fault in snapshot.calls or () if not fault.conditions]
    return {os.path.basename(path).removesuffix(".py") for path in paths}


@pytest.mark.parametrize("kind", ["script", "function", "library"])
def test_a_program_that_runs_gets_no_error(env, kind):
    sources = {f"works{seed}": generate(seed, in_function=kind == "function") for seed in SEEDS}
    assert all(map(works, sources.values()))
    broken = {f"fails{seed}": generate(seed, in_function=kind == "function", failing=True) for seed in SEEDS[:40]}
    broken = {name: source for name, source in broken.items() if not works(source)}
    found = predicted_to_fail(env, sources | broken, kind)
    wrong = sorted(found & sources.keys(), key=lambda name: len(sources[name]))
    assert not wrong, "\n".join(f"# {name}\n{sources[name]}" for name in wrong[:3])
    assert len(found) > len(broken) / 5  # an evaluator that knows nothing would pass the rest
