"""The keys of `Changes.metadata`: what a source may know of a row besides its values."""

import pyarrow as pa

EVENT_TIME = "EventTime"
PARTITION = "Partition"
TOPIC = "Topic"
OFFSET = "Offset"
HEADERS = "Headers"
BINLOG_FILE = "BinlogFile"
BINLOG_POS = "BinlogPos"
BINLOG_ROW = "BinlogRow"
GTID = "Gtid"
READ_PARTITION = "ReadPartition"
"""Which of `Reader.partitions` a row is from, as a dictionary array. Watermarks are kept for each."""

POSITION_KEYS = (BINLOG_FILE, BINLOG_POS, BINLOG_ROW, GTID, TOPIC, PARTITION, OFFSET)
"""Those that say where in its source a row is."""

TYPES: dict[str, pa.DataType] = {
    EVENT_TIME: pa.int64(),
    PARTITION: pa.string(),
    TOPIC: pa.string(),
    OFFSET: pa.int64(),
    HEADERS: pa.map_(pa.string(), pa.binary()),
    BINLOG_FILE: pa.string(),
    BINLOG_POS: pa.int64(),
    BINLOG_ROW: pa.int32(),
    GTID: pa.string(),
}
