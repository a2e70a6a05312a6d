-- One row for each persistence id. The totals spare start-up and eviction a count.
CREATE TABLE "{table}_queues" (
    queue          INTEGER PRIMARY KEY,
    persistence_id TEXT    NOT NULL UNIQUE,
    revision       INTEGER NOT NULL DEFAULT 0,
    failed         INTEGER NOT NULL DEFAULT 0,
    parked         INTEGER NOT NULL DEFAULT 0,
    replaying      INTEGER NOT NULL DEFAULT 0,
    replayed       INTEGER NOT NULL DEFAULT 0
) STRICT;

-- Times are milliseconds since 1970. Large columns come last, so that filters do not read past them.
CREATE TABLE "{table}" (
    queue           INTEGER NOT NULL,
    id              BLOB    NOT NULL,
    status          TEXT    NOT NULL,
    parked          INTEGER NOT NULL,
    revision        INTEGER NOT NULL,
    failed_at       INTEGER NOT NULL,
    recipient       TEXT    NOT NULL,
    message_type    TEXT    NOT NULL,
    reason          TEXT    NOT NULL,
    sender          TEXT,
    replay_count    INTEGER NOT NULL,
    replayed_at     INTEGER,
    claim_owner     BLOB,
    claim_until     INTEGER,
    in_doubt        INTEGER NOT NULL,
    redacted        INTEGER NOT NULL,
    attempts        INTEGER,
    error_type      TEXT,
    trace_id        TEXT,
    transport       TEXT,
    handler         TEXT,
    event_id        TEXT,
    position        TEXT,
    payload_name    TEXT,    -- null when it is message_type
    payload_codec   TEXT,
    payload_version INTEGER,
    degraded        TEXT,    -- why there is no payload
    error           TEXT,
    details         TEXT,    -- JSON: source, original payload, history
    payload         BLOB
) STRICT;

CREATE UNIQUE INDEX "{table}_by_id" ON "{table}" (queue, id);
CREATE INDEX "{table}_by_status" ON "{table}" (queue, status, parked, id, revision);
CREATE INDEX "{table}_by_position" ON "{table}" (queue, position) WHERE position IS NOT NULL;
CREATE INDEX "{table}_by_event" ON "{table}" (queue, event_id, id) WHERE event_id IS NOT NULL;

-- A trigger, so that the totals also survive a DELETE typed by an operator.
CREATE TRIGGER "{table}_deleted" AFTER DELETE ON "{table}" BEGIN
    UPDATE "{table}_queues" SET
        failed    = failed    - (OLD.status = 'failed' AND NOT OLD.parked),
        parked    = parked    - (OLD.status = 'failed' AND OLD.parked),
        replaying = replaying - (OLD.status = 'replaying'),
        replayed  = replayed  - (OLD.status = 'replayed')
    WHERE queue = OLD.queue;
END;
