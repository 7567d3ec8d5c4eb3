"""What a crash log shows. A `line` is an index into `LogFacts.lines`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

LoadKind = Literal["missing", "dependency", "symbol", "version", "foreign", "damaged", "tls", "stack"]


@dataclass(frozen=True)
class Frame:
    path: str  # with forward slashes
    function: str | None = None
    code: str | None = None


@dataclass(frozen=True)
class Failure:
    """A Python or C++ exception."""

    kind: str  # the class's name, without its module
    message: str
    line: int
    end: int  # the line after its message
    frames: tuple[Frame, ...] = ()  # outermost first
    link: Literal["cause", "context"] | None = None  # what the failure before it is to this one
    handled: bool = False  # the log says that the program went on


@dataclass(frozen=True)
class LoadError:
    """A complaint of the dynamic loader. "dependency": the file or something that it needs; Windows does not say."""

    kind: LoadKind
    line: int
    file: str | None = None  # the binary that failed to load
    library: str | None = None  # the library that is missing, or that lacks the symbol or version
    symbol: str | None = None  # the symbol, or the symbol version


@dataclass(frozen=True)
class NativeFrame:
    library: str | None = None
    symbol: str | None = None


@dataclass(frozen=True)
class Crash:
    """Death by a signal."""

    signal: str  # "SIGSEGV"; Windows's exceptions go by the name of their counterpart
    line: int
    frames: tuple[NativeFrame, ...] = ()  # innermost first
    stack: tuple[Frame, ...] = ()  # faulthandler's Python frames, outermost first


@dataclass(frozen=True)
class LogFacts:
    lines: tuple[str, ...] = ()  # what was said: no frames, no source code, and few repeats
    failures: tuple[Failure, ...] = ()
    load_errors: tuple[LoadError, ...] = ()
    crash: Crash | None = None
    notebook: bool = False
