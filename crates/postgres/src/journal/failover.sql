-- Begins an era, unless another process has done so since this one read the floor.
DO $$
DECLARE
    journal   CONSTANT integer := '"{table}_events"'::regclass::oid::integer;
    latest    bigint;
    new_floor bigint;
BEGIN
    -- The two locks of an append.
    PERFORM pg_advisory_xact_lock(journal, 0);
    PERFORM pg_advisory_xact_lock(journal, 1);
    IF EXISTS (SELECT FROM "{table}_offsets" WHERE projection = '' AND source = 'floor' AND position <> {floor}) THEN
        RETURN;
    END IF;

    -- An insert reads the sequence without any right to it. No event has an empty tag.
    INSERT INTO "{table}_tags" (sequence, tag, persistence_id) VALUES (0, '', '') RETURNING position INTO latest;
    DELETE FROM "{table}_tags" WHERE tag = '';

    -- The jump of 2^32 passes whatever was lost. The clock, in microseconds, also passes a whole era
    -- that was lost, since positions and epochs rise more slowly than it does.
    new_floor := greatest(
        latest + coalesce((SELECT position FROM "{table}_offsets" WHERE projection = '' AND source = 'shift'), 0),
        (SELECT max(epoch) FROM "{table}_leases"),
        {floor},
        extract(epoch FROM clock_timestamp()) * 1e6
    ) + 4294967296;
    IF {may_move_sequence} THEN
        latest := setval(pg_get_serial_sequence('"{table}_tags"', 'position'), new_floor);
    END IF;

    -- A lease may be back at an epoch that had passed on. This fences every holder until it acquires anew.
    IF {is_failover} THEN
        UPDATE "{table}_leases" SET epoch = new_floor;
    END IF;

    INSERT INTO "{table}_offsets" VALUES ('', 'history', {history}), ('', 'floor', new_floor), ('', 'shift', new_floor - latest)
    ON CONFLICT (projection, source) DO UPDATE SET position = excluded.position;
END $$
