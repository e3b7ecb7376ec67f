-- Moments are microseconds since 1970, spans microseconds, and sizes bytes. A `record` is JSON; the columns
-- beside it repeat what queries need.

-- One row.
CREATE TABLE cluster (
    id TEXT NOT NULL,
    -- Signs the tokens of running jobs.
    signing_key BLOB NOT NULL,
    -- Raised by each server that starts. One that finds it raised by another can commit nothing.
    epoch BIGINT NOT NULL,
    commits BIGINT NOT NULL,
    next_job BIGINT NOT NULL,
    next_run BIGINT NOT NULL
);

-- The key and certificate that the cluster made for itself, as PEM, so that all its servers have one pin. At most
-- one row.
CREATE TABLE certificate (
    pem TEXT NOT NULL
);

CREATE TABLE jobs (
    id INTEGER PRIMARY KEY,
    owner TEXT NOT NULL,
    parent BIGINT,
    name TEXT NOT NULL,
    -- 1 if the name was chosen, so that other users may see it.
    is_named BIGINT NOT NULL,
    queue TEXT,
    project TEXT,
    state TEXT NOT NULL,
    ended BIGINT,
    queued BIGINT NOT NULL,
    held BIGINT NOT NULL,
    running BIGINT NOT NULL,
    suspended BIGINT NOT NULL,
    succeeded BIGINT NOT NULL,
    failed BIGINT NOT NULL,
    cancelled BIGINT NOT NULL,
    record TEXT NOT NULL
);
CREATE INDEX jobs_by_owner ON jobs (owner, id);
CREATE INDEX jobs_unfinished ON jobs (owner, id) WHERE ended IS NULL;
CREATE INDEX jobs_by_end ON jobs (ended, id);
CREATE INDEX jobs_by_parent ON jobs (parent, id) WHERE parent IS NOT NULL;
CREATE INDEX jobs_by_name ON jobs (owner, is_named, name, id);
-- The states that nearly all jobs pass through are left out, so that these two cost them little.
CREATE INDEX jobs_by_state ON jobs (state, id, owner) WHERE state <> 'queued' AND state <> 'succeeded';
CREATE INDEX jobs_by_owner_and_state ON jobs (owner, state, id)
    WHERE state <> 'queued' AND state <> 'succeeded' AND state <> 'running';

-- The part of a job that never changes.
CREATE TABLE specs (
    job INTEGER PRIMARY KEY,
    owner TEXT NOT NULL,
    submit_key TEXT,
    environment BLOB NOT NULL,
    record TEXT NOT NULL
);
CREATE UNIQUE INDEX specs_by_key ON specs (owner, submit_key) WHERE submit_key IS NOT NULL;
CREATE INDEX specs_by_environment ON specs (environment);

-- Each is kept once, however many jobs have it. A NUL byte ends each variable.
CREATE TABLE environments (
    digest BLOB PRIMARY KEY,
    bytes BLOB NOT NULL
);

-- The lines of --each-line, in pages that start at task `first`.
CREATE TABLE lines (
    job BIGINT NOT NULL,
    first BIGINT NOT NULL,
    digest BLOB NOT NULL,
    bytes BLOB NOT NULL,
    PRIMARY KEY (job, first)
);

-- A task has a row only once something has happened to it. Until then it is part of a range in its job's record.
CREATE TABLE tasks (
    job BIGINT NOT NULL,
    task BIGINT NOT NULL,
    state TEXT NOT NULL,
    attempts BIGINT NOT NULL,
    failures BIGINT NOT NULL,
    losses BIGINT NOT NULL,
    -- JSON, for a task that has not ended.
    phase TEXT,
    PRIMARY KEY (job, task)
) WITHOUT ROWID;
CREATE INDEX tasks_by_state ON tasks (job, state, task) WHERE state <> 'succeeded';

CREATE TABLE attempts (
    job BIGINT NOT NULL,
    task BIGINT NOT NULL,
    number BIGINT NOT NULL,
    run BIGINT NOT NULL,
    node TEXT NOT NULL,
    state TEXT NOT NULL,
    cause TEXT,
    reason TEXT,
    exit_code BIGINT,
    signal BIGINT,
    started BIGINT NOT NULL,
    ended BIGINT NOT NULL,
    wall BIGINT,
    cpu BIGINT,
    peak_memory BIGINT,
    bytes_read BIGINT,
    bytes_written BIGINT,
    -- Where each stream is: 0 is empty, 1 is in `outputs`, 2 is in a file.
    stdout BIGINT NOT NULL,
    stderr BIGINT NOT NULL,
    PRIMARY KEY (job, task, number)
) WITHOUT ROWID;

-- Small streams, packed here so that they need no file and are committed with their result.
CREATE TABLE outputs (
    job BIGINT NOT NULL,
    run BIGINT NOT NULL,
    stream TEXT NOT NULL,
    digest BLOB NOT NULL,
    bytes BLOB NOT NULL,
    PRIMARY KEY (job, run, stream)
);

-- Purged jobs whose rows and files are still to be deleted.
CREATE TABLE trash (
    job INTEGER PRIMARY KEY
);

-- What estimates are learned from: runs that ended here, and imported ones. It outlives the purge of a job.
CREATE TABLE history (
    -- Rises in the order of storing.
    place INTEGER PRIMARY KEY,
    description BIGINT NOT NULL,
    job BIGINT NOT NULL,
    task BIGINT,
    -- 0 ran here, 1 ran here and is like enough to others of its array not to be learned from, 2 is imported.
    source BIGINT NOT NULL,
    -- The task's line of --each-line, which replaces {} in the description's command, and its file's size.
    line TEXT,
    line_size BIGINT,
    submitted BIGINT NOT NULL,
    started BIGINT NOT NULL,
    ended BIGINT NOT NULL,
    wall BIGINT NOT NULL,
    finish TEXT NOT NULL,
    cpu BIGINT,
    peak_memory BIGINT,
    bytes_read BIGINT,
    bytes_written BIGINT,
    curve BLOB NOT NULL,
    reference_wall BIGINT
);
CREATE UNIQUE INDEX history_by_run ON history (ended, job, COALESCE(task, -1), started);
CREATE INDEX history_by_description ON history (description);

-- Each is kept once, however many runs have it.
CREATE TABLE descriptions (
    id INTEGER PRIMARY KEY,
    digest BLOB NOT NULL UNIQUE,
    owner TEXT NOT NULL,
    record TEXT NOT NULL
);
