-- Each user's own files.

CREATE TABLE workspace_entries (
    id INTEGER PRIMARY KEY,
    owner TEXT NOT NULL,
    -- The top of a workspace has -1, and its owner's name. What was deleted has none, and waits for the sweep.
    parent BIGINT,
    is_file BIGINT NOT NULL,
    name TEXT NOT NULL,
    -- For a folder, these two count all beneath it.
    size BIGINT NOT NULL,
    entries BIGINT NOT NULL,
    mode BIGINT NOT NULL,
    modified BIGINT NOT NULL,
    -- Among the owner's blobs. It lists the pieces of this one file.
    manifest BLOB
);
CREATE UNIQUE INDEX workspace_entries_by_name ON workspace_entries (parent, is_file, name);
CREATE INDEX workspace_entries_by_manifest ON workspace_entries (owner, manifest);

-- Where it is not the site's.
CREATE TABLE workspace_quotas (
    owner TEXT PRIMARY KEY,
    quota BIGINT NOT NULL
);
