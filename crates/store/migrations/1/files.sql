-- The files of staged jobs.

-- Manifests, and the pieces that they list. Each user has their own, so a hash tells nothing of another's.
CREATE TABLE blobs (
    owner TEXT NOT NULL,
    hash BLOB NOT NULL,
    size BIGINT NOT NULL,
    is_manifest BIGINT NOT NULL,
    -- Of its file. No name is used twice, so deleting one can never hit a later upload of the same bytes.
    name TEXT,
    -- A small manifest or piece, which has no file.
    bytes BLOB,
    -- Its file was found missing or changed, so the next upload replaces it.
    is_damaged BIGINT NOT NULL,
    -- When to look whether anything still refers to it.
    review BIGINT,
    PRIMARY KEY (owner, hash)
);
CREATE INDEX blobs_by_review ON blobs (review) WHERE review IS NOT NULL;
CREATE INDEX blobs_damaged ON blobs (owner, hash) WHERE is_damaged = 1;

-- Written with the manifest, and so perhaps before the pieces have come.
CREATE TABLE manifest_pieces (
    owner TEXT NOT NULL,
    manifest BLOB NOT NULL,
    place BIGINT NOT NULL,
    piece BLOB NOT NULL,
    PRIMARY KEY (owner, manifest, place)
);
CREATE INDEX manifest_pieces_by_piece ON manifest_pieces (owner, piece);

-- Files to delete. A file is listed before it is written and until its blob is committed, so none is ever forgotten.
CREATE TABLE blob_trash (
    name TEXT PRIMARY KEY,
    due BIGINT NOT NULL
);

CREATE TABLE job_inputs (
    job BIGINT PRIMARY KEY,
    owner TEXT NOT NULL,
    manifest BLOB NOT NULL
);
CREATE INDEX job_inputs_by_manifest ON job_inputs (owner, manifest);

-- From the last run of each task that sent any.
CREATE TABLE job_results (
    job BIGINT NOT NULL,
    task BIGINT NOT NULL,
    run BIGINT NOT NULL,
    owner TEXT NOT NULL,
    manifest BLOB NOT NULL,
    PRIMARY KEY (job, task)
);
CREATE INDEX job_results_by_manifest ON job_results (owner, manifest, job);

-- Further manifests that a job holds on to, such as its data sets and its tasks' checkpoints.
CREATE TABLE job_files (
    job BIGINT NOT NULL,
    task BIGINT NOT NULL,
    role TEXT NOT NULL,
    -- Tells apart several of one role.
    place BIGINT NOT NULL,
    -- Of a data set, this may be another user than the job's.
    owner TEXT NOT NULL,
    manifest BLOB NOT NULL,
    PRIMARY KEY (job, task, role, place)
);
CREATE INDEX job_files_by_manifest ON job_files (manifest, job);
