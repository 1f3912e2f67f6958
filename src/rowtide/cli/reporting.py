"""Logs, findings and errors, as they appear on standard error. All of it is scrubbed of secrets."""

import logging
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

import typer

from rowtide.core.errors import Finding, RowtideError
from rowtide.core.secrets import scrub

_INTERRUPTED = 130


def format_finding(finding: Finding, *, with_code: bool = False) -> str:
    where = f"{finding.location}: " if finding.location else ""
    fix = f"\n  {finding.fix}" if finding.fix else ""
    first, newline, rest = finding.message.partition("\n")
    code = f" [{finding.code}]" if with_code else ""
    return scrub(f"{where}{finding.severity}: {first}{code}{newline}{rest}{fix}")


def say(text: str) -> None:
    # Looked up each time, because a live display replaces `sys.stderr` to keep lines above itself.
    print(scrub(text), file=sys.stderr, flush=True)


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        level = f"{record.levelname.lower()}: " if record.levelno != logging.INFO else ""
        say(f"{logging.Formatter().formatTime(record, '%H:%M:%S')} {level}{record.getMessage()}")


@contextmanager
def reporting(debug: bool) -> Iterator[None]:
    """Shows the logs of a command, and turns its failure into a message and an exit code."""
    logging.basicConfig(handlers=[_Handler()], level=logging.WARNING, force=True)
    logging.getLogger("rowtide").setLevel(logging.DEBUG if debug else logging.INFO)
    try:
        yield
    except typer.Exit:
        raise
    except KeyboardInterrupt:
        raise typer.Exit(_INTERRUPTED) from None
    except BrokenPipeError:  # whoever read our output has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise typer.Exit(1) from None
    except Exception as error:
        if debug:
            say(traceback.format_exc())
        if isinstance(error, RowtideError):
            say(format_finding(error.finding))
            raise typer.Exit(error.exit_code) from None
        say(f"error: unexpected {type(error).__name__}: {error}\n  Run again with --debug to see where.")
        raise typer.Exit(1) from None
