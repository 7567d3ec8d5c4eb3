"""Home folders, user names and host names.

Two paths that differed still differ afterwards, and a path stays inside its folder: checks compare them.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from urllib.parse import quote, unquote

from envdoctor.model.identity import Identity
from envdoctor.specs.versions import normalize
from envdoctor.util.records import frozen

MAX_NAMES = 200  # the homes of any more people are all shown as one
MIN_DISTINCT = 4  # a shorter name is taken for a name only where it is a whole folder's
MIN_EMBEDDED = 5  # a name this long is hidden in a path even where letters touch it

# Accounts and hosts that images, clouds and installers create, and folder names that identify no person.
_ANONYMOUS_WORDS = """
    admin administrator anaconda anaconda3 app apps appuser azureuser base bin build builder centos ci
    circleci cloud code codespace conda container core cuda data debian default demo dev developer docker
    ec2-user env envs fedora github gitlab-runner gpu guest home host jenkins jovyan jupyter lib linux
    linuxbrew local localhost main mambauser me miniconda miniconda3 miniforge3 ml name nobody node nvidia
    opt owner pc pi project public python pytorch ray root runner runneradmin sagemaker-user sandbox server
    service share shared site src system task test tester tests tmp travis ubuntu user username users usr
    venv vscode work worker workspace
"""
_ANONYMOUS = frozenset(_ANONYMOUS_WORDS.split())
_SYSTEM_FOLDERS = ("", "~", "/bin", "/opt", "/usr", "/usr/local", "/usr/sbin")  # homes of service accounts

_SLASH = r"[/\\]{1,4}"  # a repr doubles backslashes
_FOLDER = r"[^/\\\s:;,'\"<>]{1,100}"
_START = r"(?<![\w.~>-])(?<![\w>~][/\\])"
_NAME = r"\w[\w.@%$-]{0,63}(?<!\.)"
# Clusters file homes under an initial, as in /global/homes/a/alice. Windows allows spaces in a name.
_HOME = re.compile(
    rf"{_START}(?:-[IL])?(?P<home>"
    rf"(?:[A-Za-z]:|/mnt/[a-z]){_SLASH}[Uu]sers{_SLASH}"
    rf"(?P<windows>\w[\w.@%$'~ -]{{0,63}}(?=[/\\])|{_NAME})"
    rf"|(?:(?:/{_FOLDER}){{0,8}}?/(?:home\d{{0,3}}|homes|Users)|(?:/{_FOLDER}){{0,2}}?/(?:users?|u|people))"
    rf"/(?:[a-z]/)?(?P<posix>{_NAME}))"
)
_INSTALLED = re.compile(r"(?:site|dist)-packages[/\\]")
_LOCAL_VERSION = re.compile(r"\d(?:\+|%2[Bb])[A-Za-z0-9._-]*$")
_BUILD_TAG = re.compile(r"(?:cu|cuda|rocm|nv|xpu|torch|pt)\d*")  # checks read these, and a node may be called cu121
_WORD_BREAK = re.compile(r"[\s:;,'\"=(]")
_LOOK_AROUND = 500


@frozen
class _Name:
    placeholder: str
    in_prose: bool  # replaced wherever it stands, and not only in paths
    folder_only: bool  # short, or a word with another meaning here: only where it is a folder's whole name


def home_of(path: str | None) -> str | None:
    """The person's home folder that a path lies in, going by its looks."""
    found = _HOME.match(path or "")
    return found["home"] if found and _person(found) else None


class Names:
    """Replaces the user's home by `~`, and names by `<user>`, `<user2>` and `<host>`."""

    def __init__(self, identity: Identity, texts: Sequence[str], harmless: frozenset[str]) -> None:
        """`texts` are searched for other people's homes. `harmless` texts, such as package names, stay."""
        homes = _personal(identity.homes)
        self._homes = [
            (_home_pattern(folders), placeholder)
            for folders, placeholder in ((homes, "~"), (_personal([identity.account_home or ""]), "<home>"))
            if folders
        ]
        self._harmless = harmless
        self._words = {normalize(word) for text in harmless for word in (text, *text.split())}
        self._names: dict[str, _Name] = {}
        folders = [re.split(r"[/\\]", home)[-1] for home in homes]
        for user in (*identity.users, *folders):
            self._add(user.rpartition("\\")[2], "<user>", in_prose=True)  # DOMAIN\name
        for host in identity.hosts:
            for spelling in (host, host.partition(".")[0]):
                self._add(spelling, "<host>", in_prose=True)
        self._add_others([*identity.others, *self._people_in(texts)], texts)
        self._pattern = self._name_pattern()

    def hide(self, text: str) -> str:
        if text in self._harmless and "+" not in text:
            return text
        text = self._without_home(text)
        text = self._pattern.sub(self._replacement, text) if self._pattern else text
        return _HOME.sub(_unnamed_home, text) if len(self._names) >= MAX_NAMES else text

    def _without_home(self, text: str) -> str:
        for pattern, placeholder in self._homes:
            text = pattern.sub(placeholder, text)
        return text

    def _people_in(self, texts: Sequence[str]) -> Iterator[str]:
        for text in texts:
            if "/" in text or "\\" in text:
                yield from filter(None, map(_person, _HOME.finditer(self._without_home(text))))

    def _add_others(self, people: list[str], texts: Sequence[str]) -> None:
        # A snapshot that was redacted before has used some numbers.
        number = max((int(n) for text in texts for n in re.findall(r"<user(\d{1,9})>", text)), default=1)
        for person in people:
            if len(self._names) < MAX_NAMES and self._add(person, f"<user{number + 1}>", in_prose=False):
                number += 1

    def _add(self, name: str, placeholder: str, *, in_prose: bool) -> bool:
        name = unquote(name).lower()
        if name in self._names or name in _ANONYMOUS or not any(map(str.isalpha, name)):
            return False
        entry = _Name(placeholder, in_prose, len(name) < MIN_DISTINCT or normalize(name) in self._words)
        self._names.update(dict.fromkeys((name, quote(name, errors="replace").lower()), entry))
        return True

    def _name_pattern(self) -> re.Pattern[str] | None:
        choices = [
            re.escape(name) + (r"(?!\d)" if name[-1].isdigit() else "")
            for name in sorted(self._names, key=len, reverse=True)
        ]
        pattern = rf"(?<!<)({'|'.join(choices)})((?:\.[a-z][a-z-]*){{2,}}\b)?"
        return re.compile(pattern, re.IGNORECASE) if choices else None

    def _replacement(self, found: re.Match[str]) -> str:
        name = self._names.get(found[1].lower())
        before = _WORD_BREAK.split(found.string[max(0, found.start() - _LOOK_AROUND) : found.start()])[-1]
        after = _WORD_BREAK.split(found.string[found.end(1) : found.end(1) + _LOOK_AROUND])[0]
        if name and _LOCAL_VERSION.search(before):  # without brackets, so that it stays a version
            keep = name.folder_only or _BUILD_TAG.fullmatch(found[1].lower())
            return found[0] if keep else name.placeholder.strip("<>") + self.hide(f"0+{found[2] or ''}")[2:]
        if name is None or not self._is_name(name, before, found[1], after):
            return found[0]
        domain = found[2] or ""
        return name.placeholder + ("" if name.placeholder == "<host>" else domain)

    def _is_name(self, name: _Name, before: str, word: str, after: str) -> bool:
        """`before` and `after` are the rest of the path, or other unbroken text, that `word` stands in."""
        if _INSTALLED.search(before):  # a package's own files
            return False
        if re.search(r"[A-Za-z]$", before) or re.match(r"[A-Za-z]", after):
            in_path = "/" in before or "\\" in before
            return in_path and name.in_prose and not name.folder_only and len(word) >= MIN_EMBEDDED
        if name.folder_only:
            in_path = before.startswith(("/", "\\", "~", "<")) and not re.match(r"//[^/~]", before)  # not a URL
            is_folder = in_path and before.endswith(("/", "\\", "~")) and after[:1] in ("", "/", "\\")
            return is_folder or (name.in_prose and (before.endswith("@") or after.startswith("@")))
        if "/" in before or "\\" in before or before == "~":
            return True
        whole = re.split(r"[^\w-]", before)[-1] + word + re.split(r"[^\w-]", after)[0]
        return name.in_prose and normalize(whole) not in self._words


def _person(found: re.Match[str]) -> str | None:
    name = found["windows"] or found["posix"]
    is_file = re.search(r"\.(py|pyc|so|txt|toml|json)$", name)
    is_anonymous = name.lower() in _ANONYMOUS or name.isdigit()  # /run/user/1000
    return None if is_file or is_anonymous or _INSTALLED.search(found[0]) else name


def _unnamed_home(found: re.Match[str]) -> str:
    name = _person(found)
    return found[0].removesuffix(name) + "<user>" if name else found[0]


def _personal(homes: Sequence[str]) -> list[str]:
    return [home.rstrip("/\\") for home in homes if home.rstrip("/\\") not in _SYSTEM_FOLDERS]


def _home_pattern(homes: list[str]) -> re.Pattern[str]:
    """Matches with either slash, and as a URL spells it. Windows ignores case."""
    choices = []
    for home in sorted(homes, key=len, reverse=True):
        for spelling in dict.fromkeys((home, quote(home, safe="/\\:", errors="replace"))):
            parts = [re.escape(part) for part in re.split(r"[/\\]+", spelling)]
            is_windows = parts[0].endswith(":")
            choices.append(f"(?i:{_SLASH.join(parts)})" if is_windows else "/".join(parts))
    return re.compile(rf"{_START}(?:{'|'.join(choices)})(?![\w-]|\.\w)")
