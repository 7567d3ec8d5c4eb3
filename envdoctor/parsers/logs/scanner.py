"""Sorts the lines of a log into stacks, source code and messages."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import replace
from typing import Literal

from envdoctor.model.log import Failure, Frame, NativeFrame
from envdoctor.parsers.logs.frames import CELL, native_frame, python_frame, slashed

MAX_LINE = 2000  # characters; of a longer line, both ends are kept
MAX_FRAMES = 400
MAX_MESSAGE_LINES = 12
MAX_REPEATS = 3
_MAX_GAP = 6  # unrecognised lines after which a traceback counts as cut off

_NAME = r"(?:[A-Za-z_][\w<>]*\.){0,12}"
_EXCEPTION = re.compile(
    rf"[*_#`]* ?{_NAME}(?P<kind>(?:[A-Z]\w*)?(?:[a-zA-Z]Error|Exception|NotFound|Interrupt|Conflict)|EOFError"
    r"|(?<=cv2\.)error|(?:(?<=\.errors\.)|(?<=\.exceptions\.)|(?<=\.exc\.))[A-Z]\w+(?<!Warning)"
    r"|(?<=[a-z]\.)(?:Invalid|Unsupported|Missing|\w*Removed)[A-Z]\w+(?<!Warning))"
    r"(?:: ?(?P<message>.*)|$)"
)
_ANY_EXCEPTION = re.compile(rf"{_NAME}(?P<kind>[A-Z]\w*[a-z]\w*|error)(?:: ?(?P<message>.*)|$)")
_QUOTED_EXCEPTION = re.compile(r"\b(?P<kind>[A-Z]\w{1,60}(?:Error|Exception)): (?P<message>.+)")
_TERMINATE = re.compile(r"terminat\w+ (?:called after throwing an instance of|.*exception of type) '?([\w:]+)'?:?(.*)")
_HEADER = re.compile(r"Traceback \((?:most recent|innermost)")
_NUMBERED = re.compile(r"(-*> *)?\**\d+(?: (.*)|$)")
_FILLER = re.compile(
    r"[\s^~.─╭╮╰╯_-]*$|\(\.\.\.\)|\d+ frames$|\.\.\.<\d+ lines>|\[Previous line|\[\.\.\. skipping|[│└]"
)
_PYTEST_PLACE = re.compile(r"(\S+\.py):\d+: (\w+)$")
_PADDLE_FRAME = re.compile(r"\d+ {1,4}(\S.*)")
# A prompt, or a warning that is logged as the program exits.
_ENDS_MESSAGE = re.compile(r">>> |\$ |\(\S+\) \S+[$#>]|PS \w:|In \[\d+\]|\[W\d* ")
_BEFORE_HANDLED = re.compile(r"Exception ignored|--- Logging error|\b(?:WARNING|DEBUG|Warning)\b|[Ff]alling back")
_AFTER_HANDLED = re.compile(
    r"Cannot import .* for custom nodes|Remainder of file ignored|[Ff]alling back|[Cc]ontinuing"
)
_RESOLVER_LINE = re.compile(r"─ | depends on | -> |nothing provides")
_DIGITS = re.compile(r"\d+")


class Scanner:
    """Takes lines one by one through `read`; call `finish` before using its attributes."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.failures: list[Failure] = []
        self.quoted: list[Failure] = []  # exceptions named in the middle of a line, as in prose
        self.native: list[NativeFrame] = []  # of the first backtrace; innermost first
        self.stack: list[Frame] = []  # faulthandler's; innermost first
        self.notebook = False
        self._frames: list[Frame] = []
        self._indent = 0  # of the last frame's line
        self._gap = 0
        self._link: Literal["cause", "context"] | None = None
        self._handled = False
        self._in_message = False
        self._mode: Literal["", "faulthandler", "other thread", "paddle"] = ""
        self._repeats: Counter[str] = Counter()

    def read(self, line: str) -> None:
        text = line.strip()
        if len(text) > MAX_LINE:
            text = f"{text[: MAX_LINE * 3 // 4]} ... {text[-MAX_LINE // 4 :]}"
        indent = len(line) - len(line.lstrip())
        if not text:
            self._in_message = self._in_message and not self.failures[-1].message
        elif not (self._heading(text) or self._frame(text, indent) or self._source(text, indent)):
            self._message(text)

    def finish(self) -> None:
        self._close_cut_off()

    def _heading(self, text: str) -> bool:
        if "C++ Traceback" in text:
            self._mode = "paddle"
        elif "(most recent call first)" in text:
            current = "Current thread" in text or text.startswith("Stack")
            self._mode = "faulthandler" if current or not self.stack else "other thread"
            self.stack = [] if current else self.stack
        elif _HEADER.search(text):
            self._close_cut_off()
            self._mode = ""
            before = self.lines[-1] if self.lines else ""
            self._handled = bool(_BEFORE_HANDLED.search(before[:40])) and not self._link
            if intro := text[: text.index("Traceback (")].strip(" ─╭+*`"):  # NumPy's banner ends this way
                self._keep(intro)
        elif "above exception was the direct cause" in text:
            self._link = "cause"
        elif "During handling of the above exception" in text:
            self._link = "context"
        else:
            return False
        self._in_message = False
        return True

    def _frame(self, text: str, indent: int) -> bool:
        if self._mode == "paddle" and (found := _PADDLE_FRAME.match(text)):
            self.native.insert(0, NativeFrame(None, found[1][:300]))
            del self.native[MAX_FRAMES:]
        elif native := native_frame(text):
            if len(self.native) < MAX_FRAMES:
                self.native.append(native)
        elif frame := python_frame(text):
            self._add_frame(frame, indent, faulthandler=bool(re.search(r'", line \d+ in ', text)))
        else:
            return False
        self._in_message = False
        return True

    def _add_frame(self, frame: Frame, indent: int, faulthandler: bool) -> None:
        self.notebook |= frame.path == CELL or "ipykernel_" in frame.path or "ipython-input" in frame.path
        if not faulthandler:
            self._frames.append(frame)
            del self._frames[MAX_FRAMES // 2 : -MAX_FRAMES // 2]
            self._indent, self._gap = indent, 0
        elif self._mode != "other thread" and len(self.stack) < MAX_FRAMES:
            self.stack.append(frame)

    def _source(self, text: str, indent: int) -> bool:
        """Consume a line of source, which is no message: it holds the text of errors that were never raised."""
        if not self._frames:
            return text.startswith(("raise ", "warnings.warn(")) and bool(self.lines)
        last = self._frames[-1]
        if numbered := _NUMBERED.match(text):
            if numbered[1]:
                self._frames[-1] = replace(last, code=(numbered[2] or "").strip())
            return True
        if _FILLER.match(text):
            return True
        if _EXCEPTION.match(text) or (indent <= self._indent and ": " in text and _ANY_EXCEPTION.match(text)):
            return False
        if last.code is None and self._gap == 0 and (indent > self._indent or not self._indent):
            self._frames[-1] = replace(last, code=text)
            return True
        return indent > self._indent and self._gap == 0

    def _message(self, text: str) -> None:
        if text.startswith("Error Message Summary"):
            self._mode = ""
        exception = _EXCEPTION.match(text)
        if self._frames and not exception:
            exception = (self._gap == 0 and _ANY_EXCEPTION.match(text)) or _QUOTED_EXCEPTION.search(text)
        if exception:
            self._raise(exception["kind"], (exception["message"] or "").strip().removesuffix("**"), text)
        elif terminate := _TERMINATE.search(text):
            self._close_cut_off()
            self._raise(terminate[1], terminate[2].strip(), text)
        elif self.failures and (place := _PYTEST_PLACE.match(text)) and place[2] == self.failures[-1].kind:
            last = self.failures[-1]
            self.failures[-1] = replace(last, frames=(*last.frames, Frame(slashed(place[1])))[-MAX_FRAMES:])
        else:
            self._other_line(text)

    def _other_line(self, text: str) -> None:
        last = self.failures[-1] if self.failures else None
        if last and last.end == len(self.lines) and _AFTER_HANDLED.match(text):
            self.failures[-1] = replace(last, handled=True)
            self._in_message = False
        if last and self._in_message and last.end - last.line < MAX_MESSAGE_LINES and not _ENDS_MESSAGE.match(text):
            self.lines.append(text)
            message = f"{last.message}\n{text.removeprefix('what():').strip()}".strip()
            self.failures[-1] = replace(last, message=message, end=len(self.lines))
            return
        self._in_message = False
        self._gap += 1
        if self._gap > _MAX_GAP:
            self._close_cut_off()
        if self._keep(text) and (quoted := _QUOTED_EXCEPTION.search(text)):
            line = len(self.lines) - 1
            self.quoted.append(Failure(quoted["kind"], quoted["message"], line, line + 1))

    def _raise(self, kind: str, message: str, text: str) -> None:
        line = len(self.lines)
        # A wrapper's message may quote the exception that it wraps, right below it.
        quotes = self._in_message and not self._frames
        link = self._link or ("context" if quotes else None)
        handled = self._handled or bool(link and self.failures and self.failures[-1].handled)
        self.lines.append(text)
        self.failures.append(Failure(kind, message, line, line + 1, tuple(self._frames), link, handled))
        self._frames, self._link, self._handled, self._in_message = [], None, False, True

    def _close_cut_off(self) -> None:
        """A traceback without its last line still shows what was being raised."""
        code = self._frames[-1].code if self._frames else None
        if code and (raised := re.match(rf"raise {_NAME}(\w+)\(f?['\"]?(.*)", code)):
            self._raise(raised[1], raised[2], code)
        self._frames, self._in_message = [], False

    def _keep(self, text: str) -> bool:
        """Store a message, unless it has come often with only its numbers changed. A resolver's numbers matter."""
        shape = text if _RESOLVER_LINE.search(text) else _DIGITS.sub("", text)
        self._repeats[shape] += 1
        if self._repeats[shape] <= MAX_REPEATS:
            self.lines.append(text)
        return self._repeats[shape] <= MAX_REPEATS
