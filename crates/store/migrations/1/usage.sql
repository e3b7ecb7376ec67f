-- The ledger: the runs that ended in one commit, and the levels that changed in it. Nothing is ever deleted.
CREATE TABLE usage_ledger (
    place INTEGER PRIMARY KEY,
    booked BIGINT NOT NULL,
    -- The earliest submission of its runs, if it has any.
    submitted BIGINT,
    bytes BLOB NOT NULL
);

-- Where the ledger has left each level that is not zero, such as the cores of a node.
CREATE TABLE usage_levels (
    level TEXT PRIMARY KEY,
    amount BIGINT NOT NULL
);

-- The other tables are worked out from the ledger, and can be again. This one says how far, and at which rates. At
-- most one row.
CREATE TABLE usage_folded (
    place BIGINT NOT NULL,
    rates TEXT NOT NULL
);

-- `latest` is the last day on which an account has anything.
CREATE TABLE usage_accounts (
    account TEXT PRIMARY KEY,
    latest BIGINT NOT NULL
);

-- An account's running totals at the start of a day, counted from 1970, and what each hour of that day added.
CREATE TABLE usage_days (
    account TEXT NOT NULL,
    day BIGINT NOT NULL,
    bytes BLOB NOT NULL,
    PRIMARY KEY (account, day)
);

-- From when to when a job that may run again has been counted.
CREATE TABLE usage_jobs (
    job INTEGER PRIMARY KEY,
    record TEXT NOT NULL
);
