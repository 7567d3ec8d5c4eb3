"""A hunt for false errors: the newest releases of large stacks, with what the doctor says held against real imports.

ENVDOCTOR_STACKS=FOLDER pytest -m on_request tests/stacks -s

It needs uv, `unshare` and 15 GB. The folder keeps the environments between runs; delete one to get a later release.
Examples are never run, since they would fetch models and start servers. Only the statements at fault are,
with no network.
"""

import ast
import contextlib
import doctest
import json
import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from envdoctor.api.examine import Request, examine
from envdoctor.model.codec import encode

pytestmark = pytest.mark.on_request

# As each project's own page installs it, by the name of its module.
STACKS = {
    "vllm": ["vllm"],
    "sglang": ["--prerelease=allow", "sglang"],
    "unsloth": ["unsloth"],
    "lightning": ["lightning"],
    "diffusers": ["diffusers[torch]", "transformers"],
    "ray": ["ray[data,train,tune,serve]"],
    "langchain": ["langchain"],
}
PYTHON = "3.12"
MAX_PROGRAMS = 150  # of each sort
EXAMPLE = re.compile(r"/(examples?|demos?|tests?|benchmarks?)/")
FENCED = re.compile(r"(?s)```py(?:thon)?\n(.*?)```")


def resolved(python, *arguments):
    command = ["uv", "pip", "compile", "-q", "--python", python, "--no-header", "--no-annotate", "-"]
    options = [word for word in arguments if word.startswith("-")]
    wanted = "\n".join(word for word in arguments if word not in options)
    done = subprocess.run([*command, *options], input=wanted, capture_output=True, text=True, check=False)
    return dict(re.findall(r"(?m)^([\w.-]+)==(\S+)", done.stdout))


def install(name, prefix):
    """Take a torch that another stack has, if the newest release of this one allows it."""
    subprocess.run(["uv", "venv", "-q", "--clear", "--seed", "--python", PYTHON, prefix], check=True)
    python, wanted = str(prefix / "bin/python"), STACKS[name]
    newest = resolved(python, *wanted)
    others = sorted({path.stem.replace("-", "==") for path in prefix.parent.glob("*/lib/*/*/torch-*.dist-info")})
    shared = [one for one in others if "torch" in newest and resolved(python, *wanted, one).get(name) == newest[name]]
    subprocess.run(["uv", "pip", "install", "-q", "--python", python, *wanted, *shared[:1]], check=True)


@pytest.fixture(params=STACKS)
def prefix(request):
    if "ENVDOCTOR_STACKS" not in os.environ:
        pytest.skip("ENVDOCTOR_STACKS names no folder")
    found = Path(os.environ["ENVDOCTOR_STACKS"], request.param)
    if not list(found.glob(f"lib/*/*/{request.param}-*.dist-info")):
        install(request.param, found)
    return found


def imports_of(source, before=sys.maxsize):
    """Return the absolute imports at the top level, by their lines."""
    nodes = (node for node in ast.parse(source).body if isinstance(node, (ast.Import, ast.ImportFrom)))
    return {node.lineno: ast.unparse(node) for node in nodes if node.lineno < before and not getattr(node, "level", 0)}


def documented(text):
    """Yield the programs in a README or in docstrings."""
    for block in map(textwrap.dedent, FENCED.findall(text)):
        with contextlib.suppress(ValueError):  # a malformed doctest
            yield "".join(one.source for one in doctest.DocTestParser().get_examples(block)) or block


def is_program(source):
    try:
        return bool(imports_of(source)) and not re.search(r"(?m)^\s*from \.", source)
    except SyntaxError:
        return False


def write_programs(prefix, folder):
    """Write an even sample of its examples and tests, of its documented programs, and of imports of its modules."""
    [package] = prefix.glob(f"lib/*/site-packages/{prefix.name}")
    files = {str(path.relative_to(package.parent)): path.read_text() for path in sorted(package.rglob("*.py"))}
    texts = [*(path.read_text() for path in package.parent.glob(f"{prefix.name}-*/METADATA")), *files.values()]
    modules = (name[:-3].replace("/", ".").removesuffix(".__init__") for name in files if not EXAMPLE.search(name))
    sorts = {
        "example": [text for name, text in files.items() if EXAMPLE.search(name)],
        "documented": [program for text in texts for program in documented(text)],
        "module": [f"import {name}\n" for name in modules if "__main__" not in name],
    }
    folder.mkdir()
    for sort, sources in sorts.items():
        programs = list(filter(is_program, dict.fromkeys(sources)))
        for number, source in enumerate(programs[:: len(programs) // MAX_PROGRAMS + 1]):
            (folder / f"{sort}_{number}.py").write_text(source)


def import_claim(fault):
    """Return a statement that must fail if the fault is true, with the imports that come before it."""
    root = fault["roots"][0]
    if root["role"] != "script":
        statement = f"from {root['package']} import {root['export']}" if root["export"] else f"import {root['module']}"
        return {"before": [], "statement": statement}
    source = Path(root["module"]).read_text()
    statement = imports_of(source).get(root["line"]) or statement_of(fault)
    return {"before": list(imports_of(source, root["line"]).values()), "statement": statement}


def statement_of(fault):
    if fault["importer"] != "project":  # its module is what fails
        return f"import {fault['path'].rpartition('-packages/')[2][:-3].removesuffix('/__init__').replace('/', '.')}"
    if not fault["name"] and fault["exception"] == "ImportError":
        return "from {0} import {2}".format(*fault["module"].rpartition("."))
    return f"from {fault['module']} import {fault['name']}" if fault["name"] else f"import {fault['module']}"


def call_claim(fault):
    """Return `None` for the kinds that only running the program could try."""
    target = f"{fault['module']!r}, {fault['name']!r}"
    statement = {
        "import": fault["import_fault"] and statement_of(fault["import_fault"] | {"importer": "project"}),
        "attribute": f"resolve({target})",
        "keyword": f"accepts({target}, {fault['argument']!r})",
        "required": f"is_optional({target}, {fault['argument']!r})",
    }.get(fault["kind"])
    before = list(imports_of(Path(fault["chain"][0]["path"]).read_text()).values())
    return statement and {"before": before, "statement": statement}


def outcomes(prefix, claims, *preloaded):
    """Return what each claim's statement raises: "" if it works, and "died" if Python did not get to its end."""
    Path(".claims").write_text(json.dumps(claims))
    Path(".outcomes").write_text("")
    alone = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child"]
    command = [prefix / "bin/python", Path(__file__).with_name("claims.py"), ".claims", ".outcomes", *preloaded]
    if claims:
        subprocess.run([*alone, *command], stdin=subprocess.DEVNULL, capture_output=True, check=True)
    found = dict(map(json.loads, Path(".outcomes").read_text().splitlines()))
    return [found.get(number, "died") for number in range(len(claims))]


def refuted(prefix, snapshot):
    """Return the claims that are false. Those that work after the stack's import are tried without it."""
    loads = (fault for fault in snapshot["native"]["faults"] if fault["reach"] == "certain")
    claims = [
        *(import_claim(fault) | {"fault": fault} for fault in snapshot["imports"]["faults"]),
        *({"before": [], "statement": f"import {fault['module']}", "fault": fault} for fault in loads),
        *(
            c | {"fault": fault}
            for fault in snapshot["calls"] or ()
            if not fault["conditions"] and (c := call_claim(fault))
        ),
    ]
    claims = list({claim["statement"]: claim for claim in claims}.values())
    errors = outcomes(prefix, claims, prefix.name)
    for claim, error in zip(claims, errors, strict=True):
        print(f"{prefix.name}: {claim['statement'][:80]} -> {error[:120] or 'works'}")
    doubtful = [claim for claim, error in zip(claims, errors, strict=True) if not error]
    return [claim for claim, error in zip(doubtful, outcomes(prefix, doubtful), strict=True) if not error]


def test_a_plain_check(prefix, doctor):
    snapshot = doctor("snapshot", prefix, "--no-redact").json()
    assert prefix.name in [package["name"] for package in snapshot["packages"]]
    findings = doctor("check", prefix, "--format", "json").json()["findings"]
    assert refuted(prefix, snapshot) == []
    errors = [finding["message"] for finding in findings if finding["severity"] == "error"]
    assert not errors or snapshot["imports"]["faults"] or snapshot["native"]["faults"], "no import bears these out"


def test_its_examples(prefix):
    write_programs(prefix, Path("programs"))
    snapshot = encode(examine(Request(str(prefix), program="programs")))
    print(f"{prefix.name}: {snapshot['imports']['scripts']} programs")
    assert snapshot["imports"]["scripts"] == len(os.listdir("programs")) > 10
    assert refuted(prefix, snapshot) == []
