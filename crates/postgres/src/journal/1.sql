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
-- that it did not write, by their place in the list, and whether an earlier call had written each.
CREATE FUNCTION "{table}_append"(
    a_id text[], a_expected bigint[], a_token bigint[],
    e_id text[], e_sequence bigint[], e_token bigint[], e_time timestamptz[],
    e_type text[], e_version bigint[], e_codec text[], e_payload bytea[],
    t_id text[], t_sequence bigint[], t_tag text[],
    a_lease text[], a_epoch bigint[]
) RETURNS TABLE (place bigint, head bigint, repeated boolean, fenced boolean)
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    refused text[];
    places  bigint[];
    heads   bigint[];
    repeats boolean[];
    fences  boolean[];
BEGIN
    -- Held until the commit is visible. So the heads and epochs read below stay true, and tag
    -- positions are taken in commit order: a reader can never pass one that is still to appear.
    PERFORM pg_advisory_xact_lock('"{table}_events"'::regclass::oid::integer, 0);

    SELECT array_agg(a.id), array_agg(a.n),
           array_agg((SELECT coalesce(max(e.sequence), 0) FROM "{table}_events" e WHERE e.persistence_id = a.id)),
           array_agg(EXISTS (
               SELECT FROM "{table}_events" e
               WHERE e.persistence_id = a.id AND e.sequence = a.expected + 1 AND e.token = a.token OFFSET 0)),
           array_agg(lease.passed)
    INTO refused, places, heads, repeats, fences
    FROM unnest(a_id, a_expected, a_token, a_lease, a_epoch) WITH ORDINALITY a (id, expected, token, lease, epoch, n)
    CROSS JOIN LATERAL (
        SELECT a.lease IS NOT NULL AND a.epoch IS DISTINCT FROM (SELECT l.epoch FROM "{table}_leases" l WHERE l.name = a.lease)
    ) lease (passed)
    WHERE lease.passed OR a.expected <> coalesce((
        -- Without the lower bound, this would check every earlier event on the same index page.
        SELECT e.sequence FROM "{table}_events" e
        WHERE e.persistence_id = a.id AND e.sequence >= a.expected ORDER BY e.sequence DESC LIMIT 1
    ), 0);

    INSERT INTO "{table}_events" (persistence_id, sequence, token, written_at, event_type, version, codec, payload)
    SELECT * FROM (
        SELECT unnest(e_id) AS id, unnest(e_sequence), unnest(e_token), unnest(e_time),
               unnest(e_type), unnest(e_version), unnest(e_codec), unnest(e_payload)
    ) e WHERE refused IS NULL OR e.id NOT IN (SELECT unnest(refused));

    IF cardinality(t_id) > 0 THEN
        INSERT INTO "{table}_tags" (persistence_id, sequence, tag)
        SELECT t.id, t.sequence, t.tag
        FROM unnest(t_id, t_sequence, t_tag) WITH ORDINALITY t (id, sequence, tag, n)
        WHERE refused IS NULL OR t.id NOT IN (SELECT unnest(refused))
        ORDER BY t.n;
    END IF;

    IF refused IS NOT NULL THEN
        RETURN QUERY SELECT * FROM unnest(places, heads, repeats, fences);
    END IF;
END $$;
