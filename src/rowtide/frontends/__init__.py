"""The front doors: each turns a kind of job file into the same plan."""

from collections.abc import Mapping
from pathlib import Path

from rowtide.core.errors import JobError, Location
from rowtide.core.plan import Job
from rowtide.frontends.seatunnel import job as seatunnel
from rowtide.frontends.seatunnel.hocon.parser import Files
from rowtide.frontends.seatunnel.sql.statements import is_seatunnel_sql


def load_job(
    path: Path,
    variables: Mapping[str, str] = {},
    *,
    name: str | None = None,
    errors: list[JobError] | None = None,
) -> Job:
    """Reads and validates a job file, contacting nothing. `variables` come before the environment's.

    With `errors`, a Flink script's faulty INSERTs are reported there. The job is then fit only to be checked.
    """
    if not is_flink_script(path):
        return seatunnel.read_job(path, variables, name)
    from rowtide.frontends.flinksql.job import read_job

    return read_job(path, variables, name, errors)


def is_flink_script(path: Path) -> bool:
    return path.suffix.lower() == ".sql" and not is_seatunnel_sql(Files([]).read(path, Location(str(path))))
