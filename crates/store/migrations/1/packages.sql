-- Conda environments, what nodes keep of them, and the calls of traced runs.

CREATE TABLE locks (
    id BLOB PRIMARY KEY,
    record TEXT NOT NULL
);

-- What each request of a user's was last solved to.
CREATE TABLE wishes (
    owner TEXT NOT NULL,
    digest BLOB NOT NULL,
    solved BLOB NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (owner, digest)
);

-- Only each user's latest are kept.
CREATE TABLE package_requests (
    owner TEXT NOT NULL,
    job BIGINT NOT NULL,
    solved BLOB NOT NULL,
    PRIMARY KEY (owner, job)
);

CREATE TABLE images (
    owner TEXT NOT NULL,
    node TEXT NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (owner, node)
);

-- Only the latest are kept.
CREATE TABLE builds (
    id INTEGER PRIMARY KEY,
    job BIGINT NOT NULL,
    node TEXT NOT NULL,
    installed BIGINT NOT NULL,
    record TEXT NOT NULL
);
CREATE INDEX builds_by_job ON builds (job, node);

-- From each node of the last run of a task that reported any. An imported one has the run 0.
CREATE TABLE recordings (
    job BIGINT NOT NULL,
    task BIGINT NOT NULL,
    place BIGINT NOT NULL,
    run BIGINT NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (job, task, place)
);
