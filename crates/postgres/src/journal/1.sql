-- When a stream's first events are deleted, the last of them stays with no payload. So the highest
-- row is always the stream's head, and an append has no second table to update.
CREATE TABLE "{table}_events" (
    sequence       bigint      NOT NULL,
    token          bigint      NOT NULL,
    written_at     timestamptz NOT NULL,
    version        bigint      NOT NULL,
    persistence_id text COLLATE "C" NOT NULL,
    event_type     text        NOT NULL,
    codec          text        NOT NULL,
    payload        bytea,
    PRIMARY KEY (persistence_id, sequence)
);

CREATE TABLE "{table}_tags" (
    position       bigint GENERATED ALWAYS AS IDENTITY,
    sequence       bigint NOT NULL,
    tag            text COLLATE "C" NOT NULL,
    persistence_id text COLLATE "C" NOT NULL,
    PRIMARY KEY (tag, position)
);
CREATE INDEX "{table}_tags_by_event" ON "{table}_tags" (persistence_id, sequence);

CREATE TABLE "{table}_snapshots" (
    persistence_id text COLLATE "C" PRIMARY KEY,
    sequence       bigint NOT NULL,
    state_type     text   NOT NULL,
    version        bigint NOT NULL,
    codec          text   NOT NULL,
    payload        bytea  NOT NULL
);

CREATE TABLE "{table}_offsets" (
    projection text,
    source     text,
    position   bigint NOT NULL,
    PRIMARY KEY (projection, source)
);

-- Takes three lists, as parallel arrays: appends, their events, and their tags. Returns the appends
-- that it did not write, by their place in the list, and whether an earlier call had written each;
-- and the rows that it wrote, by which the caller can point to the heads next time.
--
-- Batches are written side by side, on the guess that every append fits. One that has a misfit is
-- rolled back, and judged alone. Events come sorted by key, so rival batches cannot deadlock.
CREATE FUNCTION "{table}_append"(
    a_id text[], a_expected bigint[], a_token bigint[], a_head tid[], head_tokens bigint,
    e_id text[], e_sequence bigint[], e_token bigint[], e_time timestamptz[],
    e_type text[], e_version bigint[], e_codec text[], e_payload bytea[],
    t_id text[], t_sequence bigint[], t_tag text[],
    a_lease text[], a_epoch bigint[], -- empty if no append has a lease
    OUT places bigint[], OUT heads bigint[], OUT repeats boolean[], OUT fences boolean[], OUT written tid[]
) LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    journal CONSTANT integer := '"{table}_events"'::regclass::oid::integer;
    alone   boolean := false;
    refused text[];
    proven  boolean;
BEGIN
    LOOP
        BEGIN
            -- An epoch rises only under the whole lock, so those read here stay true until the commit.
            PERFORM pg_advisory_xact_lock_shared(journal, 0);
            IF NOT alone AND cardinality(a_lease) > 0 THEN
                PERFORM FROM (SELECT DISTINCT * FROM unnest(a_lease, a_epoch)) a (lease, epoch)
                WHERE a.epoch IS DISTINCT FROM (SELECT l.epoch FROM "{table}_leases" l WHERE l.name = a.lease);
                IF FOUND THEN RAISE unique_violation; END IF;
            END IF;

            WITH fresh AS (
                INSERT INTO "{table}_events" (persistence_id, sequence, token, written_at, event_type, version, codec, payload)
                SELECT * FROM (
                    SELECT unnest(e_id) AS id, unnest(e_sequence), unnest(e_token), unnest(e_time),
                           unnest(e_type), unnest(e_version), unnest(e_codec), unnest(e_payload)
                ) e WHERE refused IS NULL OR e.id NOT IN (SELECT unnest(refused))
                RETURNING ctid
            ) SELECT array_agg(ctid) INTO written FROM fresh;
            EXIT WHEN alone;

            -- The key has shown that the new numbers were free. If the event before them is there
            -- even now, then they leave no gap, and were not freed by the deletion of a prefix.
            -- Tokens are random, so their XOR matches only if every row pointed to is the right one.
            SELECT coalesce(bit_xor(e.token), 0) = head_tokens INTO proven FROM "{table}_events" e WHERE e.ctid = ANY (a_head);
            EXIT WHEN proven AND array_position(a_head, NULL) IS NULL;

            PERFORM FROM (SELECT unnest(a_id) AS id, unnest(a_expected) AS expected, unnest(a_token) AS token, unnest(a_head) AS head) a
            WHERE CASE WHEN proven AND a.head IS NOT NULL THEN false
                WHEN a.expected > 0
                THEN NOT EXISTS (SELECT FROM "{table}_events" e WHERE e.persistence_id = a.id AND e.sequence = a.expected OFFSET 0)
                ELSE EXISTS (SELECT FROM "{table}_events" e WHERE e.persistence_id = a.id AND e.token <> a.token OFFSET 0)
            END;
            EXIT WHEN NOT FOUND;
            RAISE unique_violation;
        EXCEPTION WHEN unique_violation THEN
            -- The rollback has let go of the shared lock too.
            IF alone THEN RAISE; END IF;
        END;

        -- Held until the commit is visible, so the heads and epochs read below stay true.
        PERFORM pg_advisory_xact_lock(journal, 0);
        alone := true;

        SELECT array_agg(a.id), array_agg(a.n), array_agg(last.sequence), array_agg(EXISTS (
                   SELECT FROM "{table}_events" e
                   WHERE e.persistence_id = a.id AND e.sequence = a.expected + 1 AND e.token = a.token OFFSET 0)),
               array_agg(lease.passed)
        INTO refused, places, heads, repeats, fences
        FROM unnest(a_id, a_expected, a_token, a_lease, a_epoch) WITH ORDINALITY a (id, expected, token, lease, epoch, n)
        CROSS JOIN LATERAL (
            SELECT a.lease IS NOT NULL AND a.epoch IS DISTINCT FROM (SELECT l.epoch FROM "{table}_leases" l WHERE l.name = a.lease)
        ) lease (passed)
        CROSS JOIN LATERAL (
            SELECT coalesce(max(e.sequence), 0) FROM "{table}_events" e WHERE e.persistence_id = a.id
        ) last (sequence)
        WHERE lease.passed OR a.expected <> last.sequence;
    END LOOP;

    IF cardinality(t_id) > 0 THEN
        -- Held until the commit is visible. So positions are taken in commit order, and a reader
        -- can never pass one that is still to appear.
        PERFORM pg_advisory_xact_lock(journal, 1);

        INSERT INTO "{table}_tags" (persistence_id, sequence, tag)
        SELECT t.id, t.sequence, t.tag
        FROM unnest(t_id, t_sequence, t_tag) WITH ORDINALITY t (id, sequence, tag, n)
        WHERE refused IS NULL OR t.id NOT IN (SELECT unnest(refused))
        ORDER BY t.n;
    END IF;
END $$;
