-- A user's standing choice. Whoever has asked for a notice of one job has a row too, perhaps an empty one.
CREATE TABLE user_notices (
    owner TEXT PRIMARY KEY,
    record TEXT NOT NULL
);

-- It stays until the job is purged, since a retry ends the job again.
CREATE TABLE job_notices (
    job BIGINT PRIMARY KEY,
    record TEXT NOT NULL
) WITHOUT ROWID;

-- The nodes of which it was last told that they are set aside.
CREATE TABLE node_notices (
    node TEXT PRIMARY KEY,
    ailment TEXT NOT NULL
);

CREATE TABLE outbox (
    id INTEGER PRIMARY KEY,
    -- The user who asked for it, or nothing for the site.
    owner TEXT NOT NULL,
    receiver TEXT NOT NULL,
    record TEXT NOT NULL
);
CREATE INDEX outbox_by_receiver ON outbox (owner, receiver, id);
