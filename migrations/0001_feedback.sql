-- Times are seconds since 1970, and money is in millionths of a dollar.

CREATE TABLE items (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    uuid TEXT NOT NULL UNIQUE,
    kind TEXT NOT NULL,
    origin TEXT NOT NULL,
    title TEXT NOT NULL,
    description TEXT NOT NULL,
    context TEXT NOT NULL,
    evidence TEXT,
    status TEXT NOT NULL DEFAULT 'open',
    reason TEXT NOT NULL DEFAULT '',
    resolution_notes TEXT NOT NULL DEFAULT '',
    reports INTEGER NOT NULL DEFAULT 1,
    approved INTEGER NOT NULL DEFAULT 0,
    rejected_by_person INTEGER NOT NULL DEFAULT 0,
    revision INTEGER NOT NULL DEFAULT 0,
    landing INTEGER NOT NULL DEFAULT 0,
    extra_micros INTEGER NOT NULL DEFAULT 0,
    attempts_used INTEGER NOT NULL DEFAULT 0,
    not_before INTEGER NOT NULL DEFAULT 0,
    reopened_at INTEGER,
    created_at INTEGER NOT NULL,
    updated_at INTEGER NOT NULL
) STRICT;
CREATE INDEX items_by_status ON items (status, id);

-- What makes a later report a duplicate: a call, a defect's cause, a title.
CREATE TABLE item_keys (
    key TEXT NOT NULL,
    item INTEGER NOT NULL REFERENCES items,
    PRIMARY KEY (key, item)
) STRICT, WITHOUT ROWID;

CREATE TABLE notes (
    id INTEGER PRIMARY KEY,
    item INTEGER NOT NULL REFERENCES items,
    at INTEGER NOT NULL,
    text TEXT NOT NULL
) STRICT;
CREATE INDEX notes_by_item ON notes (item);

-- An attempt with no outcome is running, or was cut short.
CREATE TABLE attempts (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    item INTEGER NOT NULL REFERENCES items,
    author TEXT NOT NULL,
    prior_status TEXT NOT NULL,
    started_at INTEGER NOT NULL,
    finished_at INTEGER,
    outcome TEXT,
    approach TEXT NOT NULL DEFAULT '',
    reason TEXT NOT NULL DEFAULT '',
    diff TEXT NOT NULL DEFAULT '',
    test_result TEXT NOT NULL DEFAULT '',
    git_commit TEXT,
    receipt TEXT
) STRICT;
CREATE INDEX attempts_by_item ON attempts (item);
CREATE INDEX running_attempts ON attempts (id) WHERE outcome IS NULL;

-- Fingerprints of failed patches. A scope names the evidence and base; '' means any.
CREATE TABLE bans (
    item INTEGER NOT NULL REFERENCES items,
    fingerprint TEXT NOT NULL,
    scope TEXT NOT NULL,
    reason TEXT NOT NULL,
    PRIMARY KEY (item, fingerprint, scope)
) STRICT, WITHOUT ROWID;

-- A charge starts at a request's worst case, and is lowered only by reported usage.
CREATE TABLE charges (
    id INTEGER PRIMARY KEY,
    item INTEGER REFERENCES items,
    attempt INTEGER REFERENCES attempts,
    at INTEGER NOT NULL,
    micros INTEGER NOT NULL
) STRICT;
CREATE INDEX charges_by_item ON charges (item, attempt);
CREATE INDEX charges_by_time ON charges (at);

-- The journal.
CREATE TABLE calls (
    sequence INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    at INTEGER NOT NULL,
    pack TEXT NOT NULL,
    release TEXT NOT NULL,
    tool TEXT NOT NULL,
    pure INTEGER NOT NULL,
    call TEXT NOT NULL,
    failure TEXT,
    cause TEXT,
    suspect INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE INDEX calls_by_tool ON calls (pack, tool);

CREATE TABLE probations (
    pack TEXT NOT NULL,
    release TEXT NOT NULL,
    predecessor TEXT NOT NULL,
    item INTEGER NOT NULL REFERENCES items,
    started_at INTEGER NOT NULL,
    calls INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (pack)
) STRICT;
