"""`rowtide check`."""

import json
from typing import Annotated

import typer

from rowtide.cli.arguments import Debug, JobFile, Json, Name, StateDir, Variables, load
from rowtide.cli.reporting import format_finding, reporting
from rowtide.core.errors import Finding, JobError, RowtideError, Severity
from rowtide.core.secrets import scrub


def check(
    job_file: JobFile,
    variables: Variables = None,
    name: Name = None,
    state_dir: StateDir = None,
    connect: Annotated[
        bool,
        typer.Option(
            "--connect", help="Also check the servers: rights, settings and tables, and sample event times."
        ),
    ] = False,
    trial: Annotated[
        bool, typer.Option("--trial", help="With --connect: try each kind of write on a scratch table.")
    ] = False,
    strict: Annotated[bool, typer.Option("--strict", help="Exit with 1 if there is a warning.")] = False,
    as_json: Json = False,
    debug: Debug = False,
) -> None:
    """Validate a job and advise on it, without running it."""
    with reporting(debug):
        from rowtide.audit.check import check_job

        faults: list[JobError] = []
        try:
            if trial and not connect:
                raise JobError("--trial writes to the job's sinks.", "Pass --connect too.")
            job = load(job_file, variables, name, faults)
            findings, failure = check_job(job, state_dir, connect=connect, trial=trial, faults=faults)
        except RowtideError as error:
            findings = list(dict.fromkeys(each.finding for each in (*faults, error)))
            failure = error.exit_code
        warnings = sum(finding.severity is Severity.WARNING for finding in findings)
        if as_json:
            print(json.dumps([_as_json(finding) for finding in findings], ensure_ascii=False, indent=2))
        else:
            for finding in findings:
                print(format_finding(finding, with_code=True))
            counted = f"{warnings} warning{'s' * (warnings > 1)}"
            if not failure and strict and warnings:
                print(f"{job_file} has {counted}, and --strict allows none.")
            elif not failure:
                caveat = f", with {counted}" if warnings else ""
                print(f"{job_file} is valid{caveat}.")
        raise typer.Exit(failure or int(strict and warnings > 0))


def _as_json(finding: Finding) -> dict[str, object]:
    return {
        "code": finding.code,
        "severity": finding.severity,
        "line": finding.location.line if finding.location else None,
        "message": scrub(finding.message),
        "fix": scrub(finding.fix),
    }
