-- One row. A position is never used twice, even after its event is deleted.
CREATE TABLE "{table}_counter" (position INTEGER NOT NULL) STRICT;
INSERT INTO "{table}_counter" VALUES (0);

CREATE TABLE "{table}_streams" (
    persistence_id TEXT    PRIMARY KEY,
    head           INTEGER NOT NULL, -- the number of the last event
    position       INTEGER NOT NULL, -- and its position
    weight         INTEGER NOT NULL  -- of the events since the last anchor
) STRICT, WITHOUT ROWID;

-- An index of every event by stream would make a commit rewrite one page for each stream in it.
-- So each event points to the one before it, and only the last of each page, its anchor, is indexed.
CREATE TABLE "{table}_events" (
    position       INTEGER PRIMARY KEY,
    previous       INTEGER NOT NULL,
    anchor         INTEGER NOT NULL,
    persistence_id TEXT    NOT NULL,
    sequence       INTEGER NOT NULL,
    token          INTEGER NOT NULL,
    written_at     INTEGER NOT NULL, -- milliseconds since 1970
    event_type     TEXT    NOT NULL,
    version        INTEGER NOT NULL,
    codec          TEXT    NOT NULL,
    payload        BLOB    NOT NULL
) STRICT;
CREATE INDEX "{table}_anchors" ON "{table}_events" (persistence_id, sequence) WHERE anchor;

CREATE TABLE "{table}_tags" (
    tag      TEXT    NOT NULL,
    position INTEGER NOT NULL,
    PRIMARY KEY (tag, position)
) STRICT, WITHOUT ROWID;
CREATE INDEX "{table}_tags_by_event" ON "{table}_tags" (position);

CREATE TABLE "{table}_snapshots" (
    persistence_id TEXT    PRIMARY KEY,
    sequence       INTEGER NOT NULL,
    state_type     TEXT    NOT NULL,
    version        INTEGER NOT NULL,
    codec          TEXT    NOT NULL,
    payload        BLOB    NOT NULL
) STRICT;

CREATE TABLE "{table}_offsets" (
    projection TEXT    NOT NULL,
    source     TEXT    NOT NULL,
    position   INTEGER NOT NULL,
    PRIMARY KEY (projection, source)
) STRICT, WITHOUT ROWID;
