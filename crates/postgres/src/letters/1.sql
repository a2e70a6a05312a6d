-- One row for each persistence id. The totals spare start-up and eviction a count.
CREATE TABLE "{table}_queues" (
    persistence_id text COLLATE "C" PRIMARY KEY,
    revision       bigint NOT NULL DEFAULT 0,
    failed         bigint NOT NULL DEFAULT 0,
    parked         bigint NOT NULL DEFAULT 0,
    replaying      bigint NOT NULL DEFAULT 0,
    replayed       bigint NOT NULL DEFAULT 0
);

CREATE TABLE "{table}" (
    id              uuid        NOT NULL,
    failed_at       timestamptz NOT NULL,
    revision        bigint      NOT NULL,
    replay_count    bigint      NOT NULL,
    weight          bigint      NOT NULL, -- bytes in memory, by which a page is cut
    parked          boolean     NOT NULL,
    in_doubt        boolean     NOT NULL,
    redacted        boolean     NOT NULL,
    persistence_id  text COLLATE "C" NOT NULL,
    status          text COLLATE "C" NOT NULL,
    recipient       text        NOT NULL,
    message_type    text        NOT NULL,
    reason          text        NOT NULL,
    sender          text,
    replayed_at     timestamptz,
    claim_owner     uuid,
    claim_until     timestamptz,
    attempts        bigint,
    error_type      text,
    trace_id        text,
    transport       text,
    handler         text,
    event_id        text,
    position        text,
    source_key      bytea,  -- a hash of position, transport and handler, which may be too long to index
    payload_name    text,   -- null when it is message_type
    payload_codec   text,
    payload_version bigint,
    degraded        text,   -- why there is no payload
    error           text,
    details         text,   -- JSON: source, original payload, history
    payload         bytea,
    PRIMARY KEY (persistence_id, id)
);

CREATE INDEX "{table}_by_status" ON "{table}" (status, parked, persistence_id, id);
CREATE UNIQUE INDEX "{table}_by_source" ON "{table}" (source_key, persistence_id) WHERE source_key IS NOT NULL;
CREATE INDEX "{table}_by_event" ON "{table}" USING hash (event_id) WHERE event_id IS NOT NULL;

-- Triggers, so that the totals also survive a statement typed by an operator.
CREATE FUNCTION "{table}_count"() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    sign integer := TG_ARGV[0];
BEGIN
    IF TG_OP = 'TRUNCATE' THEN
        UPDATE "{table}_queues" SET (failed, parked, replaying, replayed) = (0, 0, 0, 0);
        RETURN NULL;
    END IF;
    UPDATE "{table}_queues" q SET
        failed    = q.failed    + sign * c.failed,
        parked    = q.parked    + sign * c.parked,
        replaying = q.replaying + sign * c.replaying,
        replayed  = q.replayed  + sign * c.replayed
    FROM (
        SELECT persistence_id,
               count(*) FILTER (WHERE status = 'failed' AND NOT parked) AS failed,
               count(*) FILTER (WHERE status = 'failed' AND parked) AS parked,
               count(*) FILTER (WHERE status = 'replaying') AS replaying,
               count(*) FILTER (WHERE status = 'replayed') AS replayed
        FROM changed GROUP BY persistence_id
    ) c WHERE q.persistence_id = c.persistence_id;
    RETURN NULL;
END $$;

CREATE TRIGGER inserted AFTER INSERT ON "{table}" REFERENCING NEW TABLE AS changed EXECUTE FUNCTION "{table}_count"('1');
CREATE TRIGGER updated_to AFTER UPDATE ON "{table}" REFERENCING NEW TABLE AS changed EXECUTE FUNCTION "{table}_count"('1');
CREATE TRIGGER updated_from AFTER UPDATE ON "{table}" REFERENCING OLD TABLE AS changed EXECUTE FUNCTION "{table}_count"('-1');
CREATE TRIGGER deleted AFTER DELETE ON "{table}" REFERENCING OLD TABLE AS changed EXECUTE FUNCTION "{table}_count"('-1');
CREATE TRIGGER truncated AFTER TRUNCATE ON "{table}" EXECUTE FUNCTION "{table}_count"('0');
