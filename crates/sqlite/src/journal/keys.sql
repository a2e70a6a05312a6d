CREATE TABLE "{table}_keys" (
    key   BLOB PRIMARY KEY,
    owner BLOB,            -- none once its work is done
    until INTEGER NOT NULL -- milliseconds since 1970
) STRICT, WITHOUT ROWID;
CREATE INDEX "{table}_keys_by_time" ON "{table}_keys" (until);

CREATE TABLE "{table}_secrets" (name TEXT PRIMARY KEY, secret BLOB NOT NULL) STRICT, WITHOUT ROWID;
