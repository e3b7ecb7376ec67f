CREATE TABLE passwords (
    name TEXT PRIMARY KEY,
    -- Argon2id, with its parameters and salt.
    hash TEXT NOT NULL,
    record TEXT NOT NULL
) WITHOUT ROWID;

-- Every login clears away the tokens that expired long ago.
CREATE INDEX tokens_by_expiry ON tokens (expires);
CREATE INDEX audit_by_actor_and_id ON audit (actor, id);
