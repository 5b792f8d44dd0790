"""The command line."""

from __future__ import annotations

import argparse
import gc
import gzip
import os
import re
import signal
import stat
import sys
import time
import zlib
from datetime import datetime
from pathlib import Path
from typing import TextIO

from . import metrics, page, text
from .findings import Answer
from .reading import Log, printable

FORMATS = {"text": text.render, "html": page.render, "prometheus": metrics.render}
SUFFIXES = {".html": "html", ".prom": "prometheus"}
UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
READ_ERRORS = (OSError, EOFError, zlib.error)


def parse_time(value: str) -> float:
    if ago := re.fullmatch(r"([0-9]+(?:\.[0-9]+)?)([smhd])", value):
        return time.time() - float(ago[1]) * UNITS[ago[2]]
    try:
        return datetime.fromisoformat(value.replace("Z", "+00:00")).timestamp()
    except ValueError:
        raise argparse.ArgumentTypeError(f"{value!r} is no time. Write one like 12h, 7d or 2026-03-02T14:05Z") from None


def parse_arguments(version: str) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="shunt_log",
        description="Says which NIC, host or rail is behind the faults in the event logs of Shunt's jobs.",
    )
    add = parser.add_argument
    add(
        "files",
        nargs="*",
        metavar="FILE",
        help="an event log or syslog file, a folder of them, or - for standard input",
    )
    add("-f", "--format", choices=FORMATS, help="by default text, or what the output's suffix .html or .prom implies")
    add("-o", "--output", metavar="FILE", type=Path, help="replace this file in one step, in place of printing")
    add(
        "--since", metavar="TIME", type=parse_time, default=0.0, help="leave out what was over by then, as in 12h or 7d"
    )
    add("--version", action="version", version=f"shunt_log (Shunt) {version}")
    arguments = parser.parse_intermixed_args()
    if not arguments.files and os.isatty(0):
        parser.error("name an event log, as written by mpirun --mca bml_event_log FILE")
    return arguments


def open_log(name: str) -> TextIO:
    if name.endswith(".gz"):
        return gzip.open(name, "rt", encoding="utf-8-sig", errors="replace")
    return open(0 if name == "-" else name, encoding="utf-8-sig", errors="replace", closefd=name != "-")


def read_file(log: Log, name: str) -> None:
    with open_log(name) as file:
        log.read(file, "standard input" if name == "-" else name)


def read_folder(log: Log, top: str) -> None:
    """Where many users log, one private or damaged file must not cost the whole answer."""

    def skip(name: str, error: Exception) -> None:
        if not isinstance(error, FileNotFoundError):  # lock files and rotated logs come and go
            complain("read", name, error)
            log.unread_files.append(printable(name))

    def skip_folder(error: OSError) -> None:
        if error.filename == top:
            raise error
        skip(error.filename, error)

    for folder, _, files in sorted(os.walk(top, onerror=skip_folder)):
        for name in (os.path.join(folder, file) for file in sorted(files)):
            try:
                if stat.S_ISREG(os.stat(name).st_mode):
                    read_file(log, name)
            except READ_ERRORS as error:
                skip(name, error)


def replace(path: Path, content: bytes) -> None:
    """A collector or a web server that reads the file meanwhile gets the old content or the new."""
    if path.exists() and not path.is_file():
        path.write_bytes(content)
        return
    path = path.resolve()
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with draft.open("xb") as file:
            file.write(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def complain(action: str, name: object, error: Exception) -> int:
    reason = error.strerror if isinstance(error, OSError) and error.strerror else str(error)
    print(f"shunt_log: cannot {action} {printable(str(name))}: {printable(reason)}", file=sys.stderr)
    return 2


def main(version: str) -> int:
    for number in (signal.SIGINT, signal.SIGPIPE):
        signal.signal(number, signal.SIG_DFL)
    gc.disable()  # nearly all objects live to the end, and scanning them takes much of the time
    arguments = parse_arguments(version)
    log = Log()
    for name in arguments.files or ["-"]:
        try:
            (read_folder if os.path.isdir(name) else read_file)(log, name)
        except READ_ERRORS as error:
            return complain("read", name, error)

    output = arguments.output
    render = FORMATS[arguments.format or SUFFIXES.get(output.suffix if output else "", "text")]
    content = "".join(line + "\n" for line in render(Answer(log, arguments.since))).encode()
    try:
        if output:
            replace(output, content)
        else:
            with open(1, "wb", closefd=False) as standard_output:
                standard_output.write(content)
    except OSError as error:
        return complain("write", output or "the output", error)
    return 0
