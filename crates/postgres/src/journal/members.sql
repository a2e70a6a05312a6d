CREATE TABLE "{table}_members" (
    id      uuid PRIMARY KEY,
    cluster text        NOT NULL,
    name    text        NOT NULL,
    hosts   text[]      NOT NULL,
    leaving boolean     NOT NULL,
    until   timestamptz NOT NULL
);

-- Rows are never deleted, so no epoch is used twice. An owner that is not a member holds nothing.
CREATE TABLE "{table}_leases" (
    name  text COLLATE "C" PRIMARY KEY,
    epoch bigint NOT NULL,
    owner uuid
);

CREATE FUNCTION "{table}_acquire"(of_cluster text, member uuid, names text[])
RETURNS SETOF "{table}_leases" LANGUAGE plpgsql AS $$
BEGIN
    -- The lock that appends share. One that has checked its epoch is visible before the epoch rises.
    PERFORM pg_advisory_xact_lock('"{table}_events"'::regclass::oid::integer, 0);

    RETURN QUERY
    INSERT INTO "{table}_leases" AS l
    SELECT n, 1, member FROM unnest(names) n
    WHERE EXISTS (SELECT FROM "{table}_members" m WHERE m.id = member AND m.cluster = of_cluster)
    ON CONFLICT (name) DO UPDATE SET epoch = l.epoch + 1, owner = member
    WHERE l.owner = member OR NOT EXISTS (SELECT FROM "{table}_members" m WHERE m.id = l.owner)
    RETURNING l.*;
END $$;
