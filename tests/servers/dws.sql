-- Makes a table behave as DWS's manual says. The proxy calls these after each CREATE and ALTER TABLE.
CREATE SCHEMA dws;
CREATE TABLE dws.tables (id oid PRIMARY KEY, distribution text, hashed name[], orientation text, options text[]);

CREATE FUNCTION dws.refuse(reason text, state text DEFAULT '0A000') RETURNS void LANGUAGE plpgsql AS $$
BEGIN RAISE EXCEPTION USING MESSAGE = reason, ERRCODE = state; END $$;

CREATE FUNCTION dws.refuse_update() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN PERFORM dws.refuse('Distributed key column can''t be updated in current version'); END $$;

CREATE FUNCTION dws.conform(target regclass, is_oracle bool) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    known dws.tables;
    rules text := '';
    c record;
BEGIN
    SELECT * INTO known FROM dws.tables WHERE id = target;
    IF known.distribution = 'HASH' AND EXISTS (
        SELECT 1 FROM pg_index WHERE indrelid = target AND indisunique AND NOT known.hashed <@ ARRAY(
            SELECT attname FROM pg_attribute WHERE attrelid = target AND attnum = ANY (indkey))
    ) OR known.distribution = 'ROUNDROBIN' AND EXISTS (SELECT 1 FROM pg_index WHERE indrelid = target AND indisunique)
    THEN
        PERFORM dws.refuse('Cannot create index whose evaluation cannot be enforced to remote nodes');
    END IF;
    FOR c IN SELECT attname, atttypmod, typname, typcategory FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
        WHERE attrelid = target AND attnum > 0 AND NOT attisdropped
    LOOP
        IF c.attname = ANY (known.hashed) AND (c.typcategory NOT IN ('N', 'S', 'D', 'T') OR c.typname LIKE 'float_') THEN
            PERFORM dws.refuse(format('Column %s is not a hash distributable data type', c.attname));
        ELSIF c.typname = 'line' OR known.orientation = 'column' AND c.typcategory NOT IN ('N', 'S', 'D', 'T')
            AND c.typname NOT LIKE 'json%' THEN
            PERFORM dws.refuse(format('type "%s" is not supported in this table', c.typname));
        ELSIF is_oracle AND c.typname = 'date' THEN
            EXECUTE format('ALTER TABLE %s ALTER %I TYPE timestamp(0)', target, c.attname);
        END IF;
        IF is_oracle AND c.typcategory = 'S' THEN
            rules := rules || format('NEW.%1$I := nullif(NEW.%1$I, '''');', c.attname);
        END IF;
        IF c.typname IN ('varchar', 'bpchar') AND c.atttypmod > 0 THEN
            rules := rules || format(
                'IF octet_length(NEW.%I::text) > %s THEN PERFORM dws.refuse(''value too long'', ''22001''); END IF;',
                c.attname, c.atttypmod - 4);
        END IF;
    END LOOP;
    EXECUTE format('DROP TRIGGER IF EXISTS dws_values ON %s', target);
    IF rules <> '' THEN
        EXECUTE format('CREATE OR REPLACE FUNCTION dws.values_%s() RETURNS trigger LANGUAGE plpgsql AS %L',
            target::oid, 'BEGIN ' || rules || ' RETURN NEW; END');
        EXECUTE format('CREATE TRIGGER dws_values BEFORE INSERT OR UPDATE ON %s FOR EACH ROW '
            'EXECUTE PROCEDURE dws.values_%s()', target, target::oid);
    END IF;
END $$;

CREATE FUNCTION dws.distribute(target regclass, how text, hashed name[], orientation text, options text[])
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO dws.tables VALUES (target, how, hashed, orientation, options) ON CONFLICT DO NOTHING;
    -- PostgreSQL also refuses to alter the type of a column that a trigger names.
    IF FOUND AND how = 'HASH' THEN
        EXECUTE format('CREATE TRIGGER dws_hashed BEFORE UPDATE OF %s ON %s EXECUTE PROCEDURE dws.refuse_update()',
            (SELECT string_agg(quote_ident(part), ',') FROM unnest(hashed) part), target);
    END IF;
END $$;
