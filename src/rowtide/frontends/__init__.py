"""The front doors: each turns a kind of job file into the same plan."""

from collections.abc import Mapping
from pathlib import Path

from rowtide.core.errors import Location
from rowtide.core.plan import Job
from rowtide.frontends.seatunnel import job as seatunnel
from rowtide.frontends.seatunnel.hocon.parser import Files
from rowtide.frontends.seatunnel.sql.statements import is_seatunnel_sql


def load_job(path: Path, variables: Mapping[str, str] = {}, *, name: str | None = None) -> Job:
    """Reads and validates a job file, contacting nothing. `variables` come before the environment's."""
    if not is_flink_script(path):
        return seatunnel.read_job(path, variables, name)
    from rowtide.frontends.flinksql.job import read_job

    return read_job(path, variables, name)


def is_flink_script(path: Path) -> bool:
    return path.suffix.lower() == ".sql" and not is_seatunnel_sql(Files([]).read(path, Location(str(path))))
