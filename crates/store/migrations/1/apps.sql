-- The application files that were stored with `dandori app add` or in the browser.
CREATE TABLE apps (
    -- A user's name, or nothing for everyone.
    owner TEXT NOT NULL,
    name TEXT NOT NULL,
    file TEXT NOT NULL,
    PRIMARY KEY (owner, name)
);
