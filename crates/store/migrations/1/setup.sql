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

-- Trades of places in the queue. `is_open` is 1 or 0.
CREATE TABLE trades (
    id BIGINT PRIMARY KEY,
    is_open BIGINT NOT NULL,
    record TEXT NOT NULL
);
CREATE INDEX open_trades ON trades (is_open);

-- Each user's balance of them.
CREATE TABLE trade_accounts (
    name TEXT PRIMARY KEY,
    record TEXT NOT NULL
);

-- A stop of the cluster, what pools have spent, and when jobs tend to come.
CREATE TABLE power (
    name TEXT PRIMARY KEY,
    record TEXT NOT NULL
);
