"""Ways of starting that skip or repeat messages. They count only when there is no checkpoint."""

from collections.abc import Iterator

from rowtide.connectors.kafka.source.options import KafkaSourceOptions, Point, Reset
from rowtide.core.errors import Finding, Severity

_CODE = "startup-position"
_WHEN = "A restart from a checkpoint is not affected."


def start_advice(options: KafkaSourceOptions) -> Iterator[Finding]:
    for table in options.tables:
        topics, location = table.pattern or ", ".join(table.topics), table.location_of("start_mode")
        is_by_group = table.start is Point.GROUP_OFFSETS and (
            "start" in table.model_fields_set or not table.upsert
        )
        if table.start is Point.LATEST:
            message = (
                f"Reading of {topics} starts at the latest offset. A first start skips all that is there, "
                f"and a start after lost state skips what came while the job was down. {_WHEN}"
            )
            fix = "Start at the earliest offset, or at the group's offsets with auto.offset.reset = earliest."
        elif is_by_group and options.reset is Reset.LATEST:
            message = (
                f"Where group {options.group} has no offset, as on a first start, reading of {topics} starts "
                f"at the latest, and skips all that is there. {_WHEN}"
            )
            fix = "Set auto.offset.reset = earliest, or start at the earliest offset."
            if "reset" in options.model_fields_set:
                location = options.location_of("properties.auto.offset.reset")
        elif is_by_group and not options.commits and "group" in options.model_fields_set:
            message = (
                f"Reading of {topics} starts at the offsets of group {options.group}, which the job never "
                f"moves. A start after lost state repeats all since the first. {_WHEN}"
            )
            fix, location = (
                "Let offsets be committed at checkpoints.",
                options.location_of("commit_on_checkpoint"),
            )
        else:
            continue
        yield Finding(_CODE, Severity.WARNING, message, fix, location)
