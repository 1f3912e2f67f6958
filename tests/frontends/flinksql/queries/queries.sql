-- Queries over tables.sql, each with the rows that Flink 2.3.0 left after it.

-- select without from
SELECT 1 + 1 AS a, 'x' AS b;
-- +I[2, x]

-- values
SELECT * FROM (VALUES (1, 'ab', 1.5), (2, 'cd', 22.25), (3, CAST(NULL AS STRING), 3)) AS t (n, s, d);
-- +I[1, ab, 1.50]
-- +I[2, cd, 22.25]
-- +I[3, null, 3.00]

-- values joined
SELECT ev.v, t.s FROM ev JOIN (VALUES ('a', 10), ('c', 20)) AS t (k, s) ON ev.k = t.k;
-- +I[1, 10]
-- +I[11, 20]
-- +I[12, 10]
-- +I[14, 10]
-- +I[3, 10]
-- +I[3, 10]
-- +I[4, 10]
-- +I[7, 10]
-- +I[null, 20]

-- named queries
WITH big (key1, val) AS (SELECT k, v FROM ev WHERE v > 5), twice AS (SELECT key1, val * 2 AS d FROM big)
SELECT big.key1, val, d FROM big JOIN twice ON big.key1 = twice.key1 AND d = val * 2;
-- +I[a, 12, 24]
-- +I[a, 14, 28]
-- +I[a, 7, 14]
-- +I[b, 6, 12]
-- +I[b, 9, 18]
-- +I[c, 11, 22]

-- row fields
SELECT d.id, d.who.name, who.age FROM docs AS d;
-- +I[1, fern, 3]
-- +I[2, null, null]
-- +I[3, null, null]
-- +I[4, moss, null]

-- row star
SELECT id, d.who.* FROM docs AS d;
-- +I[1, fern, 3]
-- +I[2, null, null]
-- +I[3, null, null]
-- +I[4, moss, null]

-- count all
SELECT COUNT(*) AS n, COUNT(1) AS m, COUNT(v) AS c, COUNT(DISTINCT k) AS d FROM ev;
-- +I[14, 14, 13, 3]

-- count only
SELECT COUNT(*) AS n FROM items;
-- +I[6]

-- group by expression
SELECT UPPER(k) AS u, MOD(v, 2) + 1 AS m, SUM(v * 2) / COUNT(*) AS q FROM ev GROUP BY UPPER(ev.k), MOD(v, 2);
-- +I[A, 1, 20]
-- +I[A, 2, 7]
-- +I[B, 1, 6]
-- +I[B, 2, 18]
-- +I[C, 2, 22]
-- +I[C, null, null]
-- +I[null, 1, 16]

-- having
SELECT k FROM ev GROUP BY k HAVING COUNT(*) > 2 AND MAX(v) < 10;
-- +I[b]

-- filters
SELECT k, COUNT(*) FILTER (WHERE v > 3) AS a, SUM(DISTINCT v) AS b, COUNT(DISTINCT v) FILTER (WHERE v < 5) AS
c, AVG(v) AS d, MIN(ts) AS e FROM ev GROUP BY k;
-- +I[a, 4, 41, 3, 6, 2024-01-01T00:00:01]
-- +I[b, 2, 17, 1, 4, 2024-01-01T00:00:02]
-- +I[c, 1, 11, 0, 11, 2024-01-01T00:00:06]
-- +I[null, 1, 8, 0, 8, 2024-01-01T00:00:11]

-- nested aggregates
SELECT n, COUNT(*) AS c, SUM(total) AS t FROM (SELECT k, COUNT(*) AS n, SUM(price) AS total FROM items GROUP
BY k) GROUP BY n;
-- +I[1, 4, 18.75]
-- +I[2, 1, 2.75]

-- first and last
SELECT k, FIRST_VALUE(v) AS f, LAST_VALUE(v) AS l, LISTAGG(CAST(v AS STRING), '-') AS s FROM ev GROUP BY k;
-- +I[a, 1, 14, 1-3-4-7-3-12-14]
-- +I[b, 2, 2, 2-6-9-2]
-- +I[c, 11, 11, 11]
-- +I[null, 8, 8, 8]

-- averages
SELECT k, AVG(price) AS a, MAX(price) AS b, MIN(id) AS c FROM items GROUP BY k;
-- +I[a, 1.375000, 2.25, 2]
-- +I[b, 7.750000, 7.75, 1]
-- +I[c, null, null, 7]
-- +I[d, 8.000000, 8.00, 4]
-- +I[null, 3.000000, 3.00, 5]

-- distinct
SELECT DISTINCT k, v > 5 AS big FROM ev;
-- +I[a, false]
-- +I[a, true]
-- +I[b, false]
-- +I[b, true]
-- +I[c, null]
-- +I[c, true]
-- +I[null, true]

-- distinct changelog
SELECT DISTINCT k FROM items;
-- +I[a]
-- +I[b]
-- +I[c]
-- +I[d]
-- +I[null]

-- cube
SELECT k, v > 5 AS big, GROUPING(k) AS g, COUNT(k) AS c, COUNT(*) AS n FROM ev GROUP BY CUBE (k, v > 5);
-- +I[a, false, 0, 4, 4]
-- +I[a, null, 0, 7, 7]
-- +I[a, true, 0, 3, 3]
-- +I[b, false, 0, 2, 2]
-- +I[b, null, 0, 4, 4]
-- +I[b, true, 0, 2, 2]
-- +I[c, null, 0, 1, 1]
-- +I[c, null, 0, 2, 2]
-- +I[c, true, 0, 1, 1]
-- +I[null, false, 1, 6, 6]
-- +I[null, null, 0, 0, 1]
-- +I[null, null, 1, 1, 1]
-- +I[null, null, 1, 13, 14]
-- +I[null, true, 0, 0, 1]
-- +I[null, true, 1, 6, 7]

-- grouping sets
SELECT k, id, SUM(price) AS s FROM items GROUP BY GROUPING SETS ((k), (id, k), ());
-- +I[a, 2, 2.25]
-- +I[a, 6, 0.50]
-- +I[a, null, 2.75]
-- +I[b, 1, 7.75]
-- +I[b, null, 7.75]
-- +I[c, 7, null]
-- +I[c, null, null]
-- +I[d, 4, 8.00]
-- +I[d, null, 8.00]
-- +I[null, 5, 3.00]
-- +I[null, null, 21.50]
-- +I[null, null, 3.00]

-- key and rollup
SELECT k, MOD(v, 2) AS odd, SUM(v) AS s FROM ev GROUP BY k, ROLLUP (MOD(v, 2));
-- +I[a, 0, 30]
-- +I[a, 1, 14]
-- +I[a, null, 44]
-- +I[b, 0, 10]
-- +I[b, 1, 9]
-- +I[b, null, 19]
-- +I[c, 1, 11]
-- +I[c, null, 11]
-- +I[c, null, null]
-- +I[null, 0, 8]
-- +I[null, null, 8]

-- union all
SELECT k, v FROM ev WHERE v < 3 UNION ALL SELECT k, w FROM other UNION ALL SELECT k, id FROM items;
-- +I[a, 100]
-- +I[a, 1]
-- +I[a, 2]
-- +I[a, 3]
-- +I[a, 6]
-- +I[a, 700]
-- +I[b, 1]
-- +I[b, 200]
-- +I[b, 2]
-- +I[b, 2]
-- +I[b, 9]
-- +I[c, 7]
-- +I[c, null]
-- +I[d, 300]
-- +I[d, 4]
-- +I[null, 500]
-- +I[null, 5]

-- union distinct
SELECT k FROM ev UNION SELECT k FROM other;
-- +I[a]
-- +I[b]
-- +I[c]
-- +I[d]
-- +I[null]

-- union into window
WITH united AS (SELECT v, ts FROM ev UNION ALL SELECT w, ts FROM other) SELECT window_start, SUM(v) AS s FROM
TABLE(TUMBLE(TABLE united, DESCRIPTOR(ts), INTERVAL '10' SECOND)) GROUP BY window_start, window_end;
-- +I[2024-01-01T00:00, 619]
-- +I[2024-01-01T00:00:10, 1236]
-- +I[2024-01-01T00:00:20, 25]
-- +I[2024-01-01T00:00:30, 14]

-- intersect
SELECT k FROM ev INTERSECT SELECT k FROM items;
-- +I[a]
-- +I[b]
-- +I[c]
-- +I[null]

-- except
SELECT k FROM other EXCEPT SELECT k FROM ev;
-- +I[d]

-- in subquery
SELECT id FROM items WHERE k IN (SELECT k FROM ev WHERE v > 8);
-- +I[1]
-- +I[2]
-- +I[6]
-- +I[7]

-- not in subquery
SELECT id FROM items WHERE k NOT IN (SELECT k FROM ev WHERE v > 10);
-- +I[1]
-- +I[4]

-- not in with null
SELECT id FROM items WHERE k NOT IN (SELECT k FROM ev);

-- exists
SELECT k, v FROM ev WHERE EXISTS (SELECT 1 FROM items WHERE items.k = ev.k AND price > v);
-- +I[a, 1]
-- +I[b, 2]
-- +I[b, 2]
-- +I[b, 6]

-- not exists
SELECT k, w FROM other AS o WHERE NOT EXISTS (SELECT * FROM ev WHERE k = o.k);
-- +I[d, 300]
-- +I[null, 500]

-- scalar subquery
SELECT id, price FROM items WHERE price > (SELECT AVG(price) FROM items);
-- +I[1, 7.75]
-- +I[4, 8.00]

-- comma join
SELECT ev.k, v, w FROM ev, other WHERE ev.k = other.k AND v = w;
-- +I[a, 3, 3]
-- +I[a, 3, 3]
-- +I[b, 9, 9]

-- cross join
SELECT COUNT(*) AS n FROM ev CROSS JOIN other;
-- +I[112]

-- right join
SELECT v, w FROM ev RIGHT JOIN other ON ev.k = other.k AND v > 8 AND w > 100;
-- +I[12, 700]
-- +I[14, 700]
-- +I[9, 200]
-- +I[null, 100]
-- +I[null, 300]
-- +I[null, 3]
-- +I[null, 500]
-- +I[null, 9]
-- +I[null, null]

-- full join
SELECT id, w FROM items FULL OUTER JOIN other ON items.k = other.k AND w > 50;
-- +I[1, 200]
-- +I[2, 100]
-- +I[2, 700]
-- +I[4, 300]
-- +I[5, null]
-- +I[6, 100]
-- +I[6, 700]
-- +I[7, null]
-- +I[null, 3]
-- +I[null, 500]
-- +I[null, 9]
-- +I[null, null]

-- left join then where
SELECT id FROM items LEFT JOIN ev ON items.k = ev.k WHERE ev.k IS NULL;
-- +I[4]
-- +I[5]

-- three tables
SELECT id, v, w FROM items JOIN ev ON items.k = ev.k LEFT JOIN other ON other.w = ev.v WHERE id < 3 AND v < 4;
-- +I[1, 2, null]
-- +I[1, 2, null]
-- +I[2, 1, null]
-- +I[2, 3, 3]
-- +I[2, 3, 3]

-- using
SELECT * FROM items FULL JOIN (SELECT k, MAX(w) AS most FROM other GROUP BY k) USING (k);
-- +I[a, 2, 2.25, 700]
-- +I[a, 6, 0.50, 700]
-- +I[b, 1, 7.75, 200]
-- +I[c, 7, null, null]
-- +I[d, 4, 8.00, 300]
-- +I[null, 5, 3.00, null]
-- +I[null, null, null, 500]

-- natural join
SELECT * FROM (SELECT id, k FROM items) NATURAL JOIN (SELECT k, w FROM other WHERE w > 250);
-- +I[a, 2, 700]
-- +I[a, 6, 700]
-- +I[d, 4, 300]

-- null safe join
SELECT id, w FROM items JOIN other ON items.k IS NOT DISTINCT FROM other.k WHERE w >= 300;
-- +I[2, 700]
-- +I[4, 300]
-- +I[5, 500]
-- +I[6, 700]

-- self join
SELECT a.id AS x, b.id AS y FROM items AS a JOIN items AS b ON a.k = b.k AND a.id < b.id;
-- +I[2, 6]

-- join of aggregates
SELECT a.k, n, total FROM (SELECT k, COUNT(*) AS n FROM ev GROUP BY k) AS a LEFT JOIN (SELECT k, SUM(price) AS
total FROM items GROUP BY k) AS b ON a.k = b.k;
-- +I[a, 7, 2.75]
-- +I[b, 4, 7.75]
-- +I[c, 2, null]
-- +I[null, 1, null]

-- interval join in where
SELECT v, w FROM ev, other WHERE ev.k = other.k AND ev.ts BETWEEN other.ts - INTERVAL '1' SECOND AND other.ts
+ INTERVAL '4' SECOND;
-- +I[1, 100]
-- +I[2, 200]
-- +I[3, 100]
-- +I[3, 3]
-- +I[3, 700]
-- +I[4, 100]
-- +I[7, 3]
-- +I[9, 9]

-- interval join open bounds
SELECT v, w FROM ev FULL JOIN other ON ev.k = other.k AND other.ts > ev.ts - INTERVAL '2' SECOND AND other.ts
< ev.ts + INTERVAL '2' SECOND;
-- +I[1, 100]
-- +I[11, null]
-- +I[12, null]
-- +I[14, null]
-- +I[2, 200]
-- +I[2, null]
-- +I[3, 700]
-- +I[3, null]
-- +I[4, null]
-- +I[6, null]
-- +I[7, null]
-- +I[8, null]
-- +I[9, 9]
-- +I[null, 300]
-- +I[null, 3]
-- +I[null, 500]
-- +I[null, null]
-- +I[null, null]

-- interval join into window
SELECT window_end, COUNT(*) AS n FROM TABLE(TUMBLE((SELECT ev.ts FROM ev JOIN other ON ev.k = other.k AND
ev.ts BETWEEN other.ts AND other.ts + INTERVAL '20' SECOND), DESCRIPTOR(ts), INTERVAL '10' SECOND)) GROUP BY
window_start, window_end;
-- +I[2024-01-01T00:00:10, 4]
-- +I[2024-01-01T00:00:20, 5]
-- +I[2024-01-01T00:00:30, 4]

-- window join
SELECT a.v, b.w, COALESCE(a.window_start, b.window_start) AS ws FROM (SELECT * FROM TABLE(TUMBLE(TABLE ev,
DESCRIPTOR(ts), INTERVAL '5' SECOND))) AS a FULL JOIN (SELECT * FROM TABLE(TUMBLE(TABLE other, DESCRIPTOR(ts),
INTERVAL '5' SECOND))) AS b ON a.k = b.k AND a.window_start = b.window_start AND a.window_end = b.window_end;
-- +I[1, 100, 2024-01-01T00:00]
-- +I[11, null, 2024-01-01T00:00:20]
-- +I[12, null, 2024-01-01T00:00:20]
-- +I[14, null, 2024-01-01T00:00:35]
-- +I[2, 200, 2024-01-01T00:00]
-- +I[2, null, 2024-01-01T00:00:20]
-- +I[3, 100, 2024-01-01T00:00]
-- +I[3, 700, 2024-01-01T00:00:10]
-- +I[4, 100, 2024-01-01T00:00]
-- +I[6, null, 2024-01-01T00:00:05]
-- +I[7, 700, 2024-01-01T00:00:10]
-- +I[8, null, 2024-01-01T00:00:10]
-- +I[9, null, 2024-01-01T00:00:10]
-- +I[null, 3, 2024-01-01T00:00:05]
-- +I[null, 300, 2024-01-01T00:00:05]
-- +I[null, 500, 2024-01-01T00:00:10]
-- +I[null, 9, 2024-01-01T00:00:15]
-- +I[null, null, 2024-01-01T00:00:05]
-- +I[null, null, 2024-01-01T00:00:25]

-- temporal join
SELECT v, w FROM ev JOIN versions FOR SYSTEM_TIME AS OF ev.ts AS r ON ev.k = r.k WHERE ev.k IS NOT NULL;
-- +I[1, 100]
-- +I[12, 700]
-- +I[14, 700]
-- +I[2, 9]
-- +I[3, 100]
-- +I[3, 3]
-- +I[4, 100]
-- +I[6, 200]
-- +I[7, 3]
-- +I[9, 200]

-- window rows
SELECT v, window_start, window_end, window_time FROM TABLE(HOP(TABLE ev, DESCRIPTOR(ts), INTERVAL '5' SECOND,
INTERVAL '10' SECOND)) WHERE v > 10;
-- +I[11, 2024-01-01T00:00:15, 2024-01-01T00:00:25, 2024-01-01T00:00:24.999]
-- +I[11, 2024-01-01T00:00:20, 2024-01-01T00:00:30, 2024-01-01T00:00:29.999]
-- +I[12, 2024-01-01T00:00:15, 2024-01-01T00:00:25, 2024-01-01T00:00:24.999]
-- +I[12, 2024-01-01T00:00:20, 2024-01-01T00:00:30, 2024-01-01T00:00:29.999]
-- +I[14, 2024-01-01T00:00:30, 2024-01-01T00:00:40, 2024-01-01T00:00:39.999]
-- +I[14, 2024-01-01T00:00:35, 2024-01-01T00:00:45, 2024-01-01T00:00:44.999]

-- hop
SELECT window_start, window_time, k, COUNT(DISTINCT v) AS n FROM TABLE(HOP(TABLE ev, DESCRIPTOR(ts), INTERVAL
'5' SECOND, INTERVAL '15' SECOND)) WHERE k <> 'c' GROUP BY window_start, window_end, window_time, k;
-- +I[2023-12-31T23:59:50, 2024-01-01T00:00:04.999, a, 3]
-- +I[2023-12-31T23:59:50, 2024-01-01T00:00:04.999, b, 1]
-- +I[2023-12-31T23:59:55, 2024-01-01T00:00:09.999, a, 3]
-- +I[2023-12-31T23:59:55, 2024-01-01T00:00:09.999, b, 2]
-- +I[2024-01-01T00:00, 2024-01-01T00:00:14.999, a, 4]
-- +I[2024-01-01T00:00, 2024-01-01T00:00:14.999, b, 3]
-- +I[2024-01-01T00:00:05, 2024-01-01T00:00:19.999, a, 2]
-- +I[2024-01-01T00:00:05, 2024-01-01T00:00:19.999, b, 2]
-- +I[2024-01-01T00:00:10, 2024-01-01T00:00:24.999, a, 3]
-- +I[2024-01-01T00:00:10, 2024-01-01T00:00:24.999, b, 2]
-- +I[2024-01-01T00:00:15, 2024-01-01T00:00:29.999, a, 1]
-- +I[2024-01-01T00:00:15, 2024-01-01T00:00:29.999, b, 1]
-- +I[2024-01-01T00:00:20, 2024-01-01T00:00:34.999, a, 1]
-- +I[2024-01-01T00:00:20, 2024-01-01T00:00:34.999, b, 1]
-- +I[2024-01-01T00:00:25, 2024-01-01T00:00:39.999, a, 1]
-- +I[2024-01-01T00:00:30, 2024-01-01T00:00:44.999, a, 1]
-- +I[2024-01-01T00:00:35, 2024-01-01T00:00:49.999, a, 1]

-- named arguments
SELECT window_start, SUM(v) AS s FROM TUMBLE(DATA => TABLE ev, TIMECOL => DESCRIPTOR(ts), SIZE => INTERVAL
'10' SECOND, `OFFSET` => INTERVAL '3' SECOND) GROUP BY window_start, window_end;
-- +I[2023-12-31T23:59:53, 3]
-- +I[2024-01-01T00:00:03, 31]
-- +I[2024-01-01T00:00:13, 34]
-- +I[2024-01-01T00:00:33, 14]

-- window bound in aggregate
SELECT window_end, MAX(TIMESTAMPDIFF(SECOND, window_start, ts)) AS s FROM TABLE(TUMBLE(TABLE ev,
DESCRIPTOR(ts), INTERVAL '10' SECOND)) GROUP BY window_start, window_end;
-- +I[2024-01-01T00:00:10, 9]
-- +I[2024-01-01T00:00:20, 4]
-- +I[2024-01-01T00:00:30, 2]
-- +I[2024-01-01T00:00:40, 7]

-- window bound in where
SELECT window_end, SUM(v) AS s FROM TABLE(CUMULATE(TABLE ev, DESCRIPTOR(ts), INTERVAL '5' SECOND, INTERVAL
'20' SECOND)) WHERE window_start < TIMESTAMP '2024-01-01 00:00:20' GROUP BY window_start, window_end;
-- +I[2024-01-01T00:00:05, 10]
-- +I[2024-01-01T00:00:10, 16]
-- +I[2024-01-01T00:00:15, 43]
-- +I[2024-01-01T00:00:20, 43]

-- window rollup
SELECT window_start, k, SUM(v) AS s FROM TABLE(TUMBLE(TABLE ev, DESCRIPTOR(ts), INTERVAL '20' SECOND)) GROUP
BY window_start, window_end, ROLLUP (k);
-- +I[2024-01-01T00:00, a, 18]
-- +I[2024-01-01T00:00, b, 17]
-- +I[2024-01-01T00:00, c, null]
-- +I[2024-01-01T00:00, null, 43]
-- +I[2024-01-01T00:00, null, 8]
-- +I[2024-01-01T00:00:20, a, 26]
-- +I[2024-01-01T00:00:20, b, 2]
-- +I[2024-01-01T00:00:20, c, 11]
-- +I[2024-01-01T00:00:20, null, 39]

-- window of instants
SELECT window_start, window_time, SUM(w) AS s FROM TABLE(TUMBLE(TABLE instants, DESCRIPTOR(ts), INTERVAL '10'
SECOND)) GROUP BY window_start, window_end, window_time;
-- +I[2024-01-01T00:00, 2024-01-01T00:00:09.999Z, 603]
-- +I[2024-01-01T00:00:10, 2024-01-01T00:00:19.999Z, 1209]
-- +I[2024-01-01T00:00:20, 2024-01-01T00:00:29.999Z, null]

-- window of windows
SELECT window_end, MAX(s) AS most FROM TABLE(TUMBLE((SELECT window_time AS t, SUM(v) AS s FROM
TABLE(TUMBLE(TABLE ev, DESCRIPTOR(ts), INTERVAL '5' SECOND)) GROUP BY window_start, window_end, window_time),
DESCRIPTOR(t), INTERVAL '20' SECOND)) GROUP BY window_start, window_end;
-- +I[2024-01-01T00:00:20, 27]
-- +I[2024-01-01T00:00:40, 25]

-- window regrouped
SELECT window_start, MAX(s) AS most FROM (SELECT window_start, window_end, k, SUM(v) AS s FROM
TABLE(TUMBLE(TABLE ev, DESCRIPTOR(ts), INTERVAL '10' SECOND)) GROUP BY window_start, window_end, k) GROUP BY
window_start, window_end;
-- +I[2024-01-01T00:00, 8]
-- +I[2024-01-01T00:00:10, 10]
-- +I[2024-01-01T00:00:20, 12]
-- +I[2024-01-01T00:00:30, 14]

-- session without key
SELECT window_start, window_end, COUNT(*) AS n FROM TABLE(SESSION(TABLE ev, DESCRIPTOR(ts), INTERVAL '3'
SECOND)) GROUP BY window_start, window_end;
-- +I[2024-01-01T00:00:01, 2024-01-01T00:00:17, 10]
-- +I[2024-01-01T00:00:21, 2024-01-01T00:00:25, 3]
-- +I[2024-01-01T00:00:37, 2024-01-01T00:00:40, 1]

-- legacy session
SELECT UPPER(k) AS u, SESSION_START(ts, INTERVAL '6' SECOND) AS s, SESSION_END(ts, INTERVAL '6' SECOND) AS e,
SUM(v) AS t FROM ev GROUP BY UPPER(k), SESSION(ts, INTERVAL '6' SECOND);
-- +I[A, 2024-01-01T00:00:01, 2024-01-01T00:00:18, 18]
-- +I[A, 2024-01-01T00:00:22, 2024-01-01T00:00:28, 12]
-- +I[A, 2024-01-01T00:00:37, 2024-01-01T00:00:43, 14]
-- +I[B, 2024-01-01T00:00:02, 2024-01-01T00:00:08, 2]
-- +I[B, 2024-01-01T00:00:09, 2024-01-01T00:00:20, 15]
-- +I[B, 2024-01-01T00:00:22, 2024-01-01T00:00:28, 2]
-- +I[C, 2024-01-01T00:00:06, 2024-01-01T00:00:12, null]
-- +I[C, 2024-01-01T00:00:21, 2024-01-01T00:00:27, 11]
-- +I[null, 2024-01-01T00:00:11, 2024-01-01T00:00:17, 8]

-- legacy nested
SELECT TUMBLE_END(t, INTERVAL '20' SECOND) AS e, MAX(n) AS most FROM (SELECT TUMBLE_ROWTIME(ts, INTERVAL '5'
SECOND) AS t, COUNT(*) AS n FROM ev GROUP BY TUMBLE(ts, INTERVAL '5' SECOND)) GROUP BY TUMBLE(t, INTERVAL '20'
SECOND);
-- +I[2024-01-01T00:00:20, 4]
-- +I[2024-01-01T00:00:40, 3]

-- legacy instants
SELECT TUMBLE_START(ts, INTERVAL '10' SECOND) AS s, TUMBLE_ROWTIME(ts, INTERVAL '10' SECOND) AS t, COUNT(*) AS
n FROM instants GROUP BY TUMBLE(ts, INTERVAL '10' SECOND) HAVING COUNT(*) > 1;
-- +I[2024-01-01T00:00, 2024-01-01T00:00:09.999Z, 4]
-- +I[2024-01-01T00:00:10, 2024-01-01T00:00:19.999Z, 3]

-- window top n of rows
SELECT window_start, v, rn FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY window_start, window_end ORDER BY v
DESC) AS rn FROM TABLE(TUMBLE(TABLE ev, DESCRIPTOR(ts), INTERVAL '10' SECOND))) WHERE rn < 3;
-- +I[2024-01-01T00:00, 4, 2]
-- +I[2024-01-01T00:00, 6, 1]
-- +I[2024-01-01T00:00:10, 8, 2]
-- +I[2024-01-01T00:00:10, 9, 1]
-- +I[2024-01-01T00:00:20, 11, 2]
-- +I[2024-01-01T00:00:20, 12, 1]
-- +I[2024-01-01T00:00:30, 14, 1]

-- window deduplication
SELECT window_start, v FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY window_start, window_end ORDER BY ts
DESC) AS rn FROM TABLE(TUMBLE(TABLE ev, DESCRIPTOR(ts), INTERVAL '10' SECOND))) WHERE rn = 1;
-- +I[2024-01-01T00:00, 6]
-- +I[2024-01-01T00:00:10, 9]
-- +I[2024-01-01T00:00:20, 2]
-- +I[2024-01-01T00:00:30, 14]

-- keep last
SELECT k, v, rn FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY k ORDER BY ts DESC) AS rn FROM ev) WHERE rn =
1;
-- +I[a, 14, 1]
-- +I[b, 2, 1]
-- +I[c, 11, 1]
-- +I[null, 8, 1]

-- keep first by arrival
SELECT k, v FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY k ORDER BY pt) AS rn FROM ev) WHERE rn = 1;
-- +I[a, 1]
-- +I[b, 2]
-- +I[c, null]
-- +I[null, 8]

-- keep last by arrival
SELECT SUM(v) AS s FROM (SELECT v, ROW_NUMBER() OVER (PARTITION BY k ORDER BY PROCTIME() DESC) AS rn FROM ev)
WHERE rn <= 1;
-- +I[35]

-- top n of changelog
SELECT k, id FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY k ORDER BY price DESC) AS rn FROM items) WHERE rn
= 1;
-- +I[a, 2]
-- +I[b, 1]
-- +I[c, 7]
-- +I[d, 4]
-- +I[null, 5]

-- top n of aggregates
SELECT k, s, rn FROM (SELECT k, SUM(v) AS s, ROW_NUMBER() OVER (ORDER BY SUM(v) DESC) AS rn FROM ev GROUP BY
k) WHERE rn BETWEEN 2 AND 3;
-- +I[b, 19, 2]
-- +I[c, 11, 3]

-- top n by two keys
SELECT k, v, rn FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY k ORDER BY MOD(v, 2), v DESC) AS rn FROM ev)
WHERE 3 > rn AND v <> 12;
-- +I[a, 14, 1]
-- +I[b, 2, 2]
-- +I[b, 6, 1]
-- +I[c, 11, 2]
-- +I[null, 8, 1]

-- qualify
SELECT k, v FROM ev QUALIFY ROW_NUMBER() OVER (PARTITION BY k ORDER BY v) = 1;
-- +I[a, 1]
-- +I[b, 2]
-- +I[c, null]
-- +I[null, 8]

-- order and limit
SELECT id, price AS p FROM items ORDER BY p DESC LIMIT 3;
-- +I[1, 7.75]
-- +I[4, 8.00]
-- +I[5, 3.00]

-- order by time
SELECT v, ts FROM ev ORDER BY ts, v DESC;
-- +I[1, 2024-01-01T00:00:01]
-- +I[11, 2024-01-01T00:00:21]
-- +I[12, 2024-01-01T00:00:22]
-- +I[14, 2024-01-01T00:00:37]
-- +I[2, 2024-01-01T00:00:02]
-- +I[2, 2024-01-01T00:00:22]
-- +I[3, 2024-01-01T00:00:04]
-- +I[3, 2024-01-01T00:00:12]
-- +I[4, 2024-01-01T00:00:03]
-- +I[6, 2024-01-01T00:00:09]
-- +I[7, 2024-01-01T00:00:10]
-- +I[8, 2024-01-01T00:00:11]
-- +I[9, 2024-01-01T00:00:14]
-- +I[null, 2024-01-01T00:00:06]

-- over range
SELECT v, SUM(v) OVER w AS s, COUNT(*) OVER w AS n FROM ev WINDOW w AS (PARTITION BY k ORDER BY ts RANGE
BETWEEN INTERVAL '6' SECOND PRECEDING AND CURRENT ROW);
-- +I[1, 1, 1]
-- +I[11, 11, 1]
-- +I[12, 12, 1]
-- +I[14, 14, 1]
-- +I[2, 2, 1]
-- +I[2, 2, 1]
-- +I[3, 10, 2]
-- +I[3, 8, 3]
-- +I[4, 5, 2]
-- +I[6, 6, 1]
-- +I[7, 10, 2]
-- +I[8, 8, 1]
-- +I[9, 15, 2]
-- +I[null, null, 1]

-- over in expression
SELECT v, v - AVG(v) OVER (PARTITION BY k ORDER BY ts ROWS 2 PRECEDING) AS d FROM ev;
-- +I[1, 0]
-- +I[11, 0]
-- +I[12, 5]
-- +I[14, 5]
-- +I[2, -3]
-- +I[2, 0]
-- +I[3, -1]
-- +I[3, 1]
-- +I[4, 2]
-- +I[6, 2]
-- +I[7, 3]
-- +I[8, 0]
-- +I[9, 4]
-- +I[null, null]

-- over without partition
SELECT v, SUM(v) OVER (ORDER BY ts) AS s FROM ev;
-- +I[1, 1]
-- +I[11, 54]
-- +I[12, 68]
-- +I[14, 82]
-- +I[2, 3]
-- +I[2, 68]
-- +I[3, 10]
-- +I[3, 34]
-- +I[4, 7]
-- +I[6, 16]
-- +I[7, 23]
-- +I[8, 31]
-- +I[9, 43]
-- +I[null, 10]

-- over by arrival
SELECT v, MAX(v) OVER (PARTITION BY k ORDER BY pt ROWS BETWEEN 1 PRECEDING AND CURRENT ROW) AS m FROM ev;
-- +I[1, 1]
-- +I[11, 11]
-- +I[12, 12]
-- +I[14, 14]
-- +I[2, 2]
-- +I[2, 9]
-- +I[3, 3]
-- +I[3, 7]
-- +I[4, 4]
-- +I[6, 6]
-- +I[7, 7]
-- +I[8, 8]
-- +I[9, 9]
-- +I[null, null]

-- row numbers
SELECT k, v, ROW_NUMBER() OVER (PARTITION BY k ORDER BY ts) AS rn FROM ev;
-- +I[a, 1, 1]
-- +I[a, 12, 6]
-- +I[a, 14, 7]
-- +I[a, 3, 3]
-- +I[a, 3, 5]
-- +I[a, 4, 2]
-- +I[a, 7, 4]
-- +I[b, 2, 1]
-- +I[b, 2, 4]
-- +I[b, 6, 2]
-- +I[b, 9, 3]
-- +I[c, 11, 2]
-- +I[c, null, 1]
-- +I[null, 8, 1]

-- lag with default
SELECT v, LAG(v, 2, -1) OVER (PARTITION BY k ORDER BY ts) AS l FROM ev;
-- +I[1, -1]
-- +I[11, -1]
-- +I[12, 7]
-- +I[14, 3]
-- +I[2, -1]
-- +I[2, 6]
-- +I[3, 1]
-- +I[3, 3]
-- +I[4, -1]
-- +I[6, -1]
-- +I[7, 4]
-- +I[8, -1]
-- +I[9, 2]
-- +I[null, -1]

-- unnest map
SELECT id, word, n FROM docs, UNNEST(counts) AS t (word, n);
-- +I[1, p, 1]
-- +I[1, q, null]
-- +I[4, r, 5]

-- unnest outer
SELECT id, tag FROM docs LEFT JOIN UNNEST(tags) AS t (tag) ON TRUE;
-- +I[1, null]
-- +I[1, x]
-- +I[1, y]
-- +I[2, null]
-- +I[3, null]
-- +I[4, x]

-- unnest numbered
SELECT id, tag, n FROM docs CROSS JOIN UNNEST(tags) WITH ORDINALITY AS t (tag, n) WHERE n > 1;
-- +I[1, null, 3]
-- +I[1, y, 2]

-- unnest grouped
SELECT word, COUNT(*) AS n FROM items CROSS JOIN UNNEST(SPLIT(k || ',z', ',')) AS t (word) GROUP BY word;
-- +I[a, 2]
-- +I[b, 1]
-- +I[c, 1]
-- +I[d, 1]
-- +I[z, 5]
