"""`rowtide verify`."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from typing import Annotated

import typer

from rowtide.audit.verify.report import Kind, Outcome, Verdict
from rowtide.cli.arguments import Debug, JobFile, Json, Name, StateDir, Variables, load
from rowtide.cli.reporting import reporting
from rowtide.core.errors import JobError


def verify(
    job_file: JobFile,
    variables: Variables = None,
    name: Name = None,
    state_dir: StateDir = None,
    wait: Annotated[
        float, typer.Option(min=0, metavar="SECONDS", help="How long a running job may take to catch up.")
    ] = 300,
    limit: Annotated[
        int, typer.Option(min=0, max=10**9, metavar="KEYS", help="The most keys to list for one table.")
    ] = 100,
    as_json: Json = False,
    debug: Debug = False,
) -> None:
    """Compare each keyed target with its source, whether or not the job is running."""
    with reporting(debug):
        from rowtide.audit.verify.run import verify_job
        from rowtide.runtime.store import open_store

        job = load(job_file, variables, name)
        outcomes = verify_job(job, open_store(state_dir, job.name), wait_s=wait, limit=limit)
        if as_json:
            report = {"job": job.name, "targets": [asdict(each) for each in outcomes]}
            print(json.dumps(report, ensure_ascii=False, indent=2))
        elif outcomes:
            print("\n".join(_format(outcomes)))
        verdicts = {each.verdict for each in outcomes}
        if verdicts <= {Verdict.SKIPPED}:
            fix = "It takes a keyed table in Iceberg, DWS, PostgreSQL or MySQL, copied from a database."
            raise JobError("Nothing could be compared.", fix, code="nothing-to-verify")
        raise typer.Exit(int(bool(verdicts & {Verdict.DIFFERENT, Verdict.FAILED})))


def _format(outcomes: Sequence[Outcome]) -> list[str]:
    from rowtide.cli.tables import format_table

    header = ("Sink", "Target", "Result", "Source rows", *(kind.capitalize() for kind in Kind), "Unchecked")
    rows = [(each.sink, each.target, each.verdict, *_figures(each)) for each in outcomes]
    lines = format_table(header, rows, numbers=range(3, len(header)))
    for outcome in outcomes:
        notes = [
            *outcome.notes,
            *(f'"{name}" is not compared: {why}' for name, why in outcome.columns_not_compared.items()),
        ]
        listed = [
            (
                each.kind,
                ", ".join(f"{name}={value}" for name, value in each.key.items()),
                ", ".join(each.columns),
            )
            for each in outcome.differences
        ]
        details = [*notes, *(format_table(("Row", "Key", "Columns"), listed) if listed else ())]
        if more := sum(outcome.counts.values()) - len(listed):
            details.append(f"{more:,} more are not listed; see --limit")
        if details:
            lines += ["", f"{outcome.sink} {outcome.target}:", *(f"  {line}" for line in details)]
    tally = Counter(each.verdict for each in outcomes)
    return [*lines, "", f"Targets: {', '.join(f'{tally[each]} {each}' for each in Verdict if tally[each])}."]


def _figures(outcome: Outcome) -> list[str]:
    figures = (outcome.source_rows, *outcome.counts.values(), outcome.unchecked)
    return ["-" if outcome.verdict in (Verdict.SKIPPED, Verdict.FAILED) else f"{each:,}" for each in figures]
