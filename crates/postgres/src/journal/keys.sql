CREATE TABLE "{table}_keys" (
    until timestamptz NOT NULL,
    owner uuid, -- none once its work is done
    key   bytea PRIMARY KEY
);
CREATE INDEX "{table}_keys_by_time" ON "{table}_keys" (until);

CREATE TABLE "{table}_secrets" (name text PRIMARY KEY, secret bytea NOT NULL);
