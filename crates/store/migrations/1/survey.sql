-- Answers to the survey.
CREATE TABLE answers (
    -- A user's name, or # and a digest for a row that was imported.
    respondent TEXT PRIMARY KEY,
    at BIGINT NOT NULL,
    record TEXT NOT NULL
);

-- Whether advised jobs were what their users wanted. A rating outlives its job.
CREATE TABLE ratings (
    job BIGINT PRIMARY KEY,
    at BIGINT NOT NULL,
    record TEXT NOT NULL
);

-- The model that was last fitted to the answers.
CREATE TABLE survey (
    name TEXT PRIMARY KEY,
    record TEXT NOT NULL
);
