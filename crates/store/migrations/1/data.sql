-- Named data sets, who reads them where, and what the ranks of MPI jobs sent to each other.

CREATE TABLE data_sets (
    name TEXT PRIMARY KEY,
    owner TEXT NOT NULL,
    -- Among the owner's blobs.
    manifest BLOB NOT NULL,
    record TEXT NOT NULL
);
CREATE INDEX data_sets_by_manifest ON data_sets (manifest, owner);

-- The access log. Only the latest rows are kept.
CREATE TABLE data_reads (
    id INTEGER PRIMARY KEY,
    at BIGINT NOT NULL,
    name TEXT NOT NULL,
    node BIGINT NOT NULL,
    reader TEXT NOT NULL,
    -- A hash of the job's program.
    program BIGINT NOT NULL,
    job BIGINT NOT NULL,
    task BIGINT NOT NULL
);
CREATE INDEX data_reads_by_name ON data_reads (name, at);
CREATE INDEX data_reads_by_program ON data_reads (reader, program, id);

-- From each node of the last run of a job that reported any.
CREATE TABLE traffic (
    job BIGINT NOT NULL,
    place BIGINT NOT NULL,
    run BIGINT NOT NULL,
    owner TEXT NOT NULL,
    program BIGINT NOT NULL,
    -- How many the job was given.
    ranks BIGINT NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (job, place)
);
CREATE INDEX traffic_by_program ON traffic (owner, program, ranks, job);
