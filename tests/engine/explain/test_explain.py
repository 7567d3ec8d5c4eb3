"""From a log to its cause."""

import json
import re
from pathlib import Path

import pytest

from envdoctor.data.tables import read_toml, shipped_rules, toml_files
from envdoctor.data.toml_tables import Table
from envdoctor.engine.rules.catalog import load_catalog
from envdoctor.engine.rules.signatures import parse_signature, shipped_signatures
from envdoctor.util.patterns import compile_wrapped
from tests.environments import write_files

_, *PASTES = re.split(r"(?m)^=== ", Path(__file__).with_name("pastes.txt").read_text())
CASES = [paste.split("\n", 1) for paste in PASTES]
TRACEBACK = """\
Traceback (most recent call last):
  File "/home/u/train.py", line 1, in <module>
    import gensim
  File "/srv/env/lib/python3.11/site-packages/gensim/matutils.py", line 20, in <module>
    from scipy.linalg import triu
ImportError: cannot import name 'triu' from 'scipy.linalg' \
(/srv/env/lib/python3.11/site-packages/scipy/linalg/__init__.py)
"""


@pytest.fixture
def explain(doctor):
    return lambda text, *flags: doctor("explain", "-", "--format", "json", *flags, stdin=text).json()


@pytest.mark.parametrize(("label", "log"), CASES, ids=[f"{n}-{label}" for n, (label, _) in enumerate(CASES)])
def test_paste(explain, label, log):
    report = explain(log)
    if label in ("not-environment", "innocent"):
        assert report["verdict"] in ({label} if label != "innocent" else {"not-environment", "unknown"})
        assert "error" not in [finding["severity"] for finding in report["findings"]]
    else:
        assert report["verdict"] == "environment"
        assert set(label.split()) & set(report["findings"][0]["subjects"])
        assert report["findings"][0]["fix"]["summary"]


@pytest.mark.parametrize("signature", shipped_signatures(), ids=lambda signature: signature.examples[0][:40])
def test_signature(explain, signature):
    patterns = list(map(compile_wrapped, signature.match))
    assert signature.examples
    for example in signature.examples:
        assert not patterns or any(pattern.search(example) for pattern in patterns)
        if not signature.role:
            assert explain(example)["verdict"] == signature.verdict, example
    if signature.verdict == "environment" and not signature.role:
        assert signature.rule in load_catalog()
        assert signature.sources


def each_line(prefix):
    return "".join(prefix + line for line in TRACEBACK.splitlines(keepends=True))


MESSY = {
    "prose and a fence": f"Hello, it **fails**:\n\n```python\n{TRACEBACK}```\nAny idea?",
    "quoted": each_line("> "),
    "coloured": each_line("\x1b[31m"),
    "timestamps": each_line("2026-01-02T03:04:05.678901Z "),
    "ranks": each_line("[rank3]: "),
    "compose": each_line("trainer-1  | "),
    "json lines": "".join(json.dumps({"log": line}) + "\n" for line in TRACEBACK.splitlines(keepends=True)),
    "crlf and a bom": TRACEBACK.replace("\n", "\r\n").encode("utf-8-sig"),
    "powershell": TRACEBACK.replace("\n", "\r\n").encode("utf-16"),
    "amid a long log": "step 1 loss 0.5\n" * 200_000 + TRACEBACK + "step 2 loss 0.4\n" * 200_000,
}


@pytest.mark.parametrize("paste", MESSY.values(), ids=MESSY)
def test_a_messy_paste_gives_the_result_of_the_clean_text(explain, paste):
    clean = explain(TRACEBACK)
    assert set(clean["findings"][0]["subjects"]) == {"gensim", "scipy"}
    assert explain(paste)["findings"] == clean["findings"]


def test_a_listing_is_found_in_a_long_log(explain):
    steps = "2026-01-02 03:04:05 epoch 1 step 1200 loss 0.532 rate 3e-4\n" * 30_000
    assert "scipy 1.13.0" in explain("gensim==4.3.2\nscipy==1.13.0\n" + steps + TRACEBACK)["findings"][0]["message"]


@pytest.mark.parametrize(("data", "words"), [(b"", "empty"), (b"\x7fELF" + bytes(range(256)) * 9, "binary")])
def test_input_that_is_no_log(doctor, data, words):
    result = doctor("explain", "-", stdin=data)
    assert result.status == 2
    assert words in result.err


def test_an_environment_adds_the_exact_cure(explain, env):
    env.install("core", "2.0", {"core.py": ""})
    env.install("front", "1.0", {"front.py": "from core import old"}, requires=["core<2"])
    [finding] = explain(env.run("import front").stderr, "--env", env)["findings"]
    assert "core<2" in finding["fix"]["commands"][-1]


def test_a_fault_of_the_environment_is_not_blamed_for_the_users_bug(explain, env):
    env.install("front", "1.0", {"front.py": "import absent"}, requires=["absent"])
    write_files(".", {"train.py": "1 / 0"})
    report = explain(env.run("import train").stderr, "--env", env)
    assert report["verdict"] == "not-environment"


def test_a_broken_requirement_between_the_packages_of_the_traceback_is_the_cause(explain, env):
    env.install("core", "2.0", {"core.py": "def get(options):\n    return options['new']"})
    env.install("front", "1.0", {"front.py": "import core\ndef run():\n    core.get({})"}, requires=["core<2"])
    env.install("other", "1.0", {"other.py": ""}, requires=["front>=5"])
    report = explain(env.run("import front; front.run()").stderr, "--env", env)
    cause = report["findings"][0]
    assert (report["verdict"], cause["severity"], cause["subjects"]) == ("environment", "error", ["front", "core"])
    assert "core<2" in cause["fix"]["commands"][-1]


OWN_RULES = """
[[signature]]
rule = "stale-mount"
match = ['lost (?P<mount>/\\S+)|never mounted']
examples = ["lost /data"]
subjects = ["cluster"]
message = "{mount} is not mounted."
fix = "Ask for another node."
"""


@pytest.mark.parametrize("flags", [("--rules", "team"), ()])
def test_a_team_s_signatures(explain, flags):
    settings = {} if flags else {"pyproject.toml": '[tool.envdoctor]\nrules = ["team"]'}
    write_files(".", {"team/logs.toml": OWN_RULES, **settings})
    [finding] = explain("OSError: lost /data", *flags)["findings"]
    assert (finding["rule"], finding["message"]) == ("stale-mount", "/data is not mounted.")
    assert explain("OSError: never mounted", *flags)["verdict"] == "environment"


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("lost (?P", "lost ((?P", "signature[0].match: not a regular expression"),
        ("{mount} is", "{mount.x} is", "signature[0].message: a placeholder must be"),
        ('"lost /data"', '"found"', "signature[0].examples[0]: no pattern matches"),
        ("subjects", "subject", "signature[0].subject: unknown key"),
    ],
)
def test_a_mistake_in_a_team_s_signature_is_named(doctor, old, new, words):
    write_files(".", {"team/logs.toml": OWN_RULES.replace(old, new)})
    result = doctor("explain", "-", "--rules", "team", stdin="Error")
    assert result.status == 2
    assert words in result.err


def test_a_report_applies_a_team_s_rules(doctor, env):
    env.install("front", "1.0", {"front.py": ""})
    rule = (
        'id = "ours"\nseverity = "error"\nsubjects = ["front"]\nmessage = "Withdrawn."\nwhen = [{ package = "front" }]'
    )
    write_files(".", {"team/a.toml": rule})
    assert "Withdrawn." in doctor("report", env, "--rules", "team").out


def test_the_shipped_signatures_pass_the_checks_of_a_team_s():
    problems = []
    for file in toml_files(shipped_rules().joinpath("signatures")):
        for table in Table(read_toml(file), file.name, problems).tables("signature"):
            parse_signature(table)
    assert problems == []


@pytest.mark.parametrize("signature", [one for one in shipped_signatures() if one.fix], ids=lambda one: one.fix[:30])
def test_advice_reads_well_without_a_package_and_on_windows(explained, signature):
    example = signature.examples[0]
    is_portable = not re.search(r"\.so\b|dlopen|/usr/|/env/|TLS|NCCL", example)  # else Windows never prints it
    report = explained(("C:\\Users\\u> python C:\\a\\run.py C:\\b C:\\c\n" if is_portable else "") + example)
    doubled = r"\b(?:an?|the|this|your|later|earlier|newer|older|installed|latest) the (?:package|code|program)"
    assert not re.search(doubled, f"{report['message']} {report['advice']}")
    if is_portable:
        assert not re.search(r"LD_(?:LIBRARY_PATH|PRELOAD)|\bCC and|sudo|Debian|ulimit|ldconfig", report["advice"])


def test_an_environment_adds_only_what_bears_on_the_log(explain, env):
    env.install("core", "2.0", {"core.py": ""})
    env.install("front", "1.0", {"front.py": "from core import old"}, requires=["core<2"])
    env.install("other", "1.0", {"other.py": "import absent"}, requires=["absent"])
    report = explain(env.run("import front").stderr, "--env", env)
    assert [finding["subjects"] for finding in report["findings"]] == [["front", "core"]]
    assert "shows 1 other finding" in report["conclusion"]
    assert "absent" not in json.dumps(report.get("plan"))


def test_markdown_is_a_reply_for_the_reporter(doctor, env):
    env.install("core", "2.0", {"core.py": ""})
    env.install("front", "1.0", {"front.py": "from core import old"}, requires=["core<2"])
    paste = env.run("import front").stderr + doctor("report", env).out
    reply = doctor("explain", "-", "--format", "markdown", stdin=paste).out
    assert reply.startswith("**The cause is in the environment.** import front will fail")
    assert "core<2" in reply.partition("```sh")[2]


def test_a_reply_without_a_command_offers_the_search(doctor):
    write_files(".", {"crash.log": TRACEBACK.replace("triu", "absent_name")})
    reply = doctor("explain", "crash.log", "--format", "markdown").out
    assert reply.rstrip().endswith("```sh\nenvdoctor fix -- YOUR_COMMAND\n```")
