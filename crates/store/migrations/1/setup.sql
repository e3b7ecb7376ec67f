CREATE TABLE nodes (
    id INTEGER PRIMARY KEY,
    record TEXT NOT NULL
);

-- Queues, projects, licences, reservations and pools.
CREATE TABLE definitions (
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (kind, name)
);

-- What fair share holds against each user and project.
CREATE TABLE charges (
    payer TEXT PRIMARY KEY,
    record TEXT NOT NULL
);

-- A stop of the cluster, what pools have spent, and when jobs tend to come.
CREATE TABLE power (
    name TEXT PRIMARY KEY,
    record TEXT NOT NULL
);
