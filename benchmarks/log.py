"""Time and memory of `explain` on a log of 100 MB, against one of 10 MB."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

DOCTOR = str(Path(sys.executable).with_name("envdoctor"))
CHATTER = "2026-01-02 03:04:05 [rank0]: step 1200 loss 0.532 lr 3e-4\n" * 99 + "UserWarning: Error rate is high\n"
END = "ImportError: libGL.so.1: cannot open shared object file: No such file or directory\n"


def measured(megabytes):
    with tempfile.NamedTemporaryFile("w") as log:
        log.writelines([CHATTER] * (megabytes * 2**20 // len(CHATTER)) + [END])
        log.flush()
        started = time.perf_counter()
        child = subprocess.Popen([DOCTOR, "explain", log.name], stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(child.pid, 0)
        assert os.waitstatus_to_exitcode(status) == 1, "the cause was not found"
        return time.perf_counter() - started, usage.ru_maxrss // 1024


if __name__ == "__main__":
    (short, little), (long, much) = measured(10), measured(100)
    print(f"100 MB against 10 MB: time {long / short:.1f}x ({long:.1f} s), memory {much / little:.1f}x ({much} MB)")
