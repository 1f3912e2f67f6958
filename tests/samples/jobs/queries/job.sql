-- One query for each family of operators that keep state.
SET 'table.local-time-zone' = 'UTC';
SET 'parallelism.default' = '1';

CREATE TABLE ev (k STRING, v INT, ts TIMESTAMP(3), WATERMARK FOR ts AS ts - INTERVAL '2' SECOND)
WITH ('connector' = 'filesystem', 'path' = 'events.csv', 'format' = 'csv');

CREATE TABLE shown (kind STRING, k STRING, n BIGINT) WITH ('connector' = 'print');

EXECUTE STATEMENT SET BEGIN
INSERT INTO shown SELECT 'group', k, SUM(v) + COUNT(DISTINCT v) FROM ev GROUP BY k;
INSERT INTO shown SELECT 'tumble', k, SUM(v)
  FROM TABLE(TUMBLE(TABLE ev, DESCRIPTOR(ts), INTERVAL '10' SECOND)) GROUP BY k, window_start, window_end;
INSERT INTO shown SELECT 'session', k, SUM(v) FROM ev GROUP BY k, SESSION(ts, INTERVAL '6' SECOND);
INSERT INTO shown SELECT 'over', k, SUM(v) OVER (PARTITION BY k ORDER BY ts ROWS 1 PRECEDING) FROM ev;
INSERT INTO shown SELECT 'top', k, v
  FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY k ORDER BY v DESC) AS place FROM ev) WHERE place <= 2;
INSERT INTO shown SELECT 'first', k, v
  FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY k ORDER BY ts) AS place FROM ev) WHERE place = 1;
INSERT INTO shown SELECT 'join', a.k, a.v FROM ev a JOIN ev b ON a.v = b.v + 4;
INSERT INTO shown SELECT 'interval', a.k, a.v * 10 + b.v
  FROM ev a JOIN ev b ON a.k = b.k AND b.ts BETWEEN a.ts + INTERVAL '1' SECOND AND a.ts + INTERVAL '6' SECOND;
END;
