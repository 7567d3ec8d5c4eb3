"""Runs inside the examined Python, 2.7 to 3.14, and carries out statements one by one.

It is passed with -c and the path of a Python literal that describes the job. All output goes to `<job>.log`.
Each finished statement adds a line to `<job>.steps`, with its outcome and the length of the log by then.
It imports nothing that a project could shadow, and little that could change what the statements do.
"""

import sys

PYTHON_3 = sys.version_info[0] > 2
HAS_OWN_FOLDER = bool(sys.path) and not sys.path[0]
if HAS_OWN_FOLDER:
    del sys.path[0]

import os  # noqa: E402
import signal  # noqa: E402
import time  # noqa: E402


class Watch:
    """An importer that finds nothing. Each import that starts is progress, and puts the alarm off; 0 sets none."""

    def __init__(self, seconds):
        # type: (float) -> None
        self.seconds, self.process = seconds, os.getpid()

    def find_spec(self, *arguments):
        # type: (*object) -> None
        if hasattr(signal, "setitimer") and os.getpid() == self.process:
            signal.setitimer(signal.ITIMER_REAL, self.seconds)

    find_module = find_spec


def prepare(log):
    # type: (int) -> None
    os.dup2(log, 1)
    os.dup2(log, 2)
    if os.name == "posix":
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
    if PYTHON_3:
        import faulthandler

        faulthandler.enable(log)
        if os.name == "posix":  # this needs no thread and no lock, so it also shows a hang in compiled code
            faulthandler.register(signal.SIGALRM, log, all_threads=False, chain=True)


def carry_out(code, place):
    # type: (str, str) -> bool
    try:
        eval(compile(code, place, "exec"), {"__name__": "__main__"})
    except BaseException as error:
        trace = error.__traceback__ if PYTHON_3 else sys.exc_info()[2]
        trace = trace and trace.tb_next  # without our own frame
        error.__traceback__ = trace
        sys.stderr = sys.__stderr__
        sys.__excepthook__(type(error), error, trace)
        return False
    return True


def main():
    # type: () -> None
    base = sys.argv.pop()
    with open(base) as file:
        job = eval(file.read())
    log, steps = (os.open(base + end, os.O_WRONLY | os.O_CREAT | os.O_APPEND) for end in (".log", ".steps"))
    prepare(log)
    if HAS_OWN_FOLDER:
        sys.path.insert(0, job["folder"])
    watch, deadline, own = Watch(job["stall"]), time.time() + job["budget"], os.getpid()
    sys.meta_path.insert(0, watch)
    for module, code, place, essential in job["steps"]:
        watch.find_spec()
        outcome = "late" if not essential and time.time() > deadline else "worked"
        if outcome == "worked" and not carry_out(code, place):
            outcome = "raised"
        # A folder whose files are gone still imports, as a namespace package.
        loaded = sys.modules.get(module)
        if outcome == "worked" and type(loaded) is type(sys) and not vars(loaded).get("__file__"):
            outcome = "empty"
        if os.getpid() != own:  # the import forked
            os._exit(0)
        os.write(steps, (outcome + " " + str(os.fstat(log).st_size) + "\n").encode())
        if outcome == "late" or (outcome == "raised" and essential):
            os._exit(0)
    # A crash while Python shuts down counts; a thread that keeps it alive does not.
    watch.seconds = min(watch.seconds or 5, 5)
    watch.find_spec()


main()
