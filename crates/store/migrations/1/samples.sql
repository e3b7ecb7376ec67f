-- The CPU and memory over time of an attempt that has ended, on one of its nodes.
CREATE TABLE samples (
    job BIGINT NOT NULL,
    task BIGINT NOT NULL,
    attempt BIGINT NOT NULL,
    -- Which of the run's nodes, from 0.
    place BIGINT NOT NULL,
    node TEXT NOT NULL,
    started BIGINT NOT NULL,
    cpus BIGINT NOT NULL,
    memory BIGINT NOT NULL,
    memory_limit BIGINT,
    series BLOB NOT NULL,
    PRIMARY KEY (job, task, attempt, place)
);

-- The load of each node, and as node 0 that of the cluster. Time comes first in the key, so that what is written
-- together, and later deleted together, lies together.
CREATE TABLE loads (
    -- In seconds.
    grain BIGINT NOT NULL,
    -- How many grains after 1970.
    tick BIGINT NOT NULL,
    node BIGINT NOT NULL,
    -- How much of the grain was watched. The rest are sums over those seconds, of thousandths or of MiB.
    seconds BIGINT NOT NULL,
    cpus BIGINT NOT NULL,
    reserved BIGINT NOT NULL,
    busy BIGINT NOT NULL,
    outside BIGINT NOT NULL,
    waiting BIGINT NOT NULL,
    memory BIGINT NOT NULL,
    memory_reserved BIGINT NOT NULL,
    memory_used BIGINT NOT NULL,
    PRIMARY KEY (grain, tick, node)
) WITHOUT ROWID;

-- A node's last changes of state, as a list.
CREATE TABLE state_changes (
    node BIGINT NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (node)
);
