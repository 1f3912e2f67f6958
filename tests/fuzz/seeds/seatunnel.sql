/* config
env { parallelism = 1 }
*/
CREATE TABLE a WITH ('connector' = 'FakeSource', 'type' = 'source', 'schema' = '{ fields { id = int } }');
CREATE TABLE b WITH ('connector' = 'Console', 'type' = 'sink');
CREATE TABLE c AS SELECT id + 1 AS id FROM a; -- a comment
INSERT INTO b SELECT id FROM c WHERE id > 1;
