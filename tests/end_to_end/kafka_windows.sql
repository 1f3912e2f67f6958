SET 'execution.checkpointing.interval' = '${interval} ms';
SET 'restart-strategy.fixed-delay.delay' = '200 ms';
SET 'parallelism.default' = '${parallelism}';

CREATE TABLE events (
  n BIGINT,
  owner INT,
  ts AS TO_TIMESTAMP_LTZ(n * 100, 3),
  WATERMARK FOR ts AS ts - INTERVAL '1' SECOND
) WITH (
  'connector' = 'kafka',
  'properties.bootstrap.servers' = '${brokers}',
  'topic' = '${from}',
  'scan.startup.mode' = 'earliest-offset',
  'format' = 'json'
);

CREATE TABLE to_kafka (
  owner INT,
  first_n BIGINT,
  total BIGINT,
  PRIMARY KEY (owner, first_n) NOT ENFORCED
) WITH (
  'connector' = 'upsert-kafka',
  'properties.bootstrap.servers' = '${brokers}',
  'topic' = '${to}',
  'key.format' = 'json',
  'value.format' = 'json',
  'sink.delivery-guarantee' = 'exactly-once',
  'sink.transactional-id-prefix' = '${to}'
);

CREATE TABLE to_database (
  owner INT,
  windows BIGINT,
  total BIGINT,
  PRIMARY KEY (owner) NOT ENFORCED
) WITH (
  'connector' = 'jdbc',
  'url' = '${url}',
  'username' = 'postgres',
  'password' = '${password}',
  'table-name' = 'totals'
);

CREATE VIEW windows AS
SELECT owner, MIN(n) AS first_n, SUM(n) AS total
FROM TABLE(TUMBLE(TABLE events, DESCRIPTOR(ts), INTERVAL '5' SECOND))
GROUP BY owner, window_start, window_end;

EXECUTE STATEMENT SET BEGIN
INSERT INTO to_kafka SELECT * FROM windows;
INSERT INTO to_database SELECT owner, COUNT(*), SUM(total) FROM windows GROUP BY owner;
END;
