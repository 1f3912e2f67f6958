SET 'table.local-time-zone' = 'UTC';
SET 'parallelism.default' = '1';

CREATE TABLE ev (
  k STRING, v INT, ts TIMESTAMP(3), pt AS PROCTIME(), WATERMARK FOR ts AS ts - INTERVAL '5' SECOND
) WITH ('connector' = 'filesystem', 'path' = '${case_dir}/ev.csv', 'format' = 'csv', 'csv.null-literal' = '');

CREATE TABLE other (
  k STRING, w BIGINT, ms BIGINT, ts AS TO_TIMESTAMP(FROM_UNIXTIME(ms / 1000)), WATERMARK FOR ts AS ts - INTERVAL '5' SECOND
) WITH ('connector' = 'filesystem', 'path' = '${case_dir}/other.csv', 'format' = 'csv', 'csv.null-literal' = '');

CREATE TABLE instants (
  k STRING, w BIGINT, ms BIGINT, ts AS TO_TIMESTAMP_LTZ(ms, 3), WATERMARK FOR ts AS ts - INTERVAL '5' SECOND
) WITH ('connector' = 'filesystem', 'path' = '${case_dir}/other.csv', 'format' = 'csv', 'csv.null-literal' = '');

CREATE TABLE items (
  id INT, k STRING, price DECIMAL(6, 2), PRIMARY KEY (id) NOT ENFORCED
) WITH ('connector' = 'filesystem', 'path' = '${case_dir}/items.json', 'format' = 'debezium-json');

CREATE TABLE docs (
  id INT, tags ARRAY<STRING>, counts MAP<STRING, INT>, who ROW<name STRING, age INT>
) WITH ('connector' = 'filesystem', 'path' = '${case_dir}/docs.json', 'format' = 'json');

CREATE VIEW versions AS
SELECT k, w, ts FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY k ORDER BY ts DESC) AS rn FROM other) WHERE rn = 1;
