"""Running a step in a process of its own."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.cases import Row

SCRIPTS = Path(__file__).resolve().parents[1]


class ProcessResult(NamedTuple):
    """What a process printed, how long it ran, and its peak memory in MB."""

    output: str
    seconds: float
    memory: float

    def parse_rows(self) -> list[Row]:
        """Parse the last line of the output as JSON."""
        return list(json.loads(self.output.splitlines()[-1]))


def run_process(*command: Any, **variables: str) -> ProcessResult:
    """Run a command with this checkout on Python's path. If it fails, the error has its last messages."""
    words = list(map(str, command))
    path = [str(SCRIPTS), str(SCRIPTS.parent), *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(path), **variables}
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as messages:
        start = time.perf_counter()
        process = subprocess.Popen(words, stdout=output, stderr=messages, env=environment)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        messages.seek(0)
        if process.returncode:
            raise ChildProcessError(f"{shlex.join(words)} failed:\n{messages.read()[-3000:]}")
        return ProcessResult(output.read(), seconds, usage.ru_maxrss / 1024)


def run_module(name: str, *arguments: Any, **variables: str) -> ProcessResult:
    """Run one of the modules beside this one."""
    return run_process(sys.executable, "-m", f"benchmarks.{name}", *arguments, **variables)


def run_command(package: str, *arguments: Any) -> ProcessResult:
    """Run `abcnet` or `lcag`, installed or not."""
    return run_process(sys.executable, "-c", f"from {package}.cli import main; main()", *arguments)
