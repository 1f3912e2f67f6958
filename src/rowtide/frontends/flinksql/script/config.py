"""What SET can change about the statements that follow it."""

from typing import Annotated

from pydantic import AfterValidator

from rowtide.core.options import Choice, Options, Secret, Text, option
from rowtide.core.quantities import Duration
from rowtide.expressions.java.zones import zone_of


def _known_zone(name: str) -> str:
    zone_of(name)
    return name


ZoneName = Annotated[Text, AfterValidator(_known_zone)]


class NullEnforcer(Choice):
    ERROR = "ERROR"
    DROP = "DROP"


class LengthEnforcer(Choice):
    IGNORE = "IGNORE"
    TRIM_PAD = "TRIM_PAD"
    ERROR = "ERROR"


class Materialization(Choice):
    NONE = "NONE"
    AUTO = "AUTO"
    FORCE = "FORCE"


class TableConfig(Options):
    zone: ZoneName | None = option(
        "table.local-time-zone", default=None, doc="The zone of TIMESTAMP_LTZ. By default, the machine's."
    )
    state_ttl: Duration = option(
        "table.exec.state.ttl",
        default=0,
        doc="How long the state of an untouched key is kept. 0 is for ever.",
    )
    idle_timeout: Duration = option(
        "table.exec.source.idle-timeout", default=0, doc="When a silent source stops holding time back."
    )
    duplicate_events: bool = option(
        "table.exec.source.cdc-events-duplicate", default=False, doc="Whether a change may arrive twice."
    )
    null_enforcer: NullEnforcer = option(
        "table.exec.sink.not-null-enforcer",
        default=NullEnforcer.ERROR,
        doc="What happens to a row with NULL for a NOT NULL column.",
    )
    length_enforcer: LengthEnforcer = option(
        "table.exec.sink.type-length-enforcer",
        default=LengthEnforcer.IGNORE,
        doc="What happens to a value that does not have its column's length.",
    )
    materialization: Materialization = option(
        "table.exec.sink.upsert-materialize",
        default=Materialization.AUTO,
        doc="Whether rows that share a sink's key are kept, to fall back on.",
    )
    requires_on_conflict: bool | None = option(
        "table.exec.sink.require-on-conflict",
        default=None,
        doc="Whether an updating query with another key than its sink's needs ON CONFLICT. "
        "By default it runs without, and is warned of.",
    )
    parallelism: int = option(
        "parallelism.default",
        "table.exec.resource.default-parallelism",
        default=1,
        ge=1,
        le=1024,
        doc="How many instances each step may have.",
    )
    s3_endpoint: Text | None = option("s3.endpoint", default=None, doc="For files on S3, unless it is AWS.")
    s3_access_key: Secret | None = option(
        "s3.access-key", "s3.access.key", default=None, doc="Without keys, the AWS credential chain is used."
    )
    s3_secret_key: Secret | None = option(
        "s3.secret-key", "s3.secret.key", default=None, doc="Goes with `s3.access-key`."
    )
