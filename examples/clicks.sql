-- Views of each page by the minute. One click comes too late to count, and goes to a table of its own.
CREATE TABLE clicks (
  visitor STRING,
  page STRING,
  ts TIMESTAMP(3),
  WATERMARK FOR ts AS ts - INTERVAL '5' SECOND
) WITH ('connector' = 'filesystem', 'path' = 'examples/clicks.csv', 'format' = 'csv');

CREATE TABLE views (since TIMESTAMP(3), page STRING, n BIGINT) WITH ('connector' = 'print');

CREATE TABLE too_late (visitor STRING, ts TIMESTAMP(3))
WITH ('connector' = 'print', 'print-identifier' = 'late');

INSERT INTO views
SELECT /*+ LATE_ROWS('too_late') */ window_start, page, COUNT(*)
FROM TABLE(TUMBLE(TABLE clicks, DESCRIPTOR(ts), INTERVAL '1' MINUTE))
GROUP BY window_start, window_end, page;
