-- Who did it. Only a team's store says, but both stores have the same columns.
ALTER TABLE items ADD COLUMN reported_by TEXT;
ALTER TABLE notes ADD COLUMN person TEXT;
ALTER TABLE attempts ADD COLUMN person TEXT;

-- A probation is this machine's own, also where its item is in the team's store.
ALTER TABLE probations RENAME TO local_probations;
CREATE TABLE probations (
    pack TEXT NOT NULL,
    release TEXT NOT NULL,
    predecessor TEXT NOT NULL,
    item INTEGER NOT NULL,
    started_at INTEGER NOT NULL,
    calls INTEGER NOT NULL DEFAULT 0,
    is_teams INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (pack, item)
) STRICT;
INSERT INTO probations SELECT *, 0 FROM local_probations ORDER BY rowid;
DROP TABLE local_probations;

ALTER TABLE suspects RENAME TO local_suspects;
CREATE TABLE suspects (
    call TEXT NOT NULL,
    item INTEGER NOT NULL,
    failed_replays INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (call, item)
) STRICT, WITHOUT ROWID;
INSERT INTO suspects SELECT * FROM local_suspects;
DROP TABLE local_suspects;

-- Reports that wait for the team's store.
CREATE TABLE outbox (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    uuid TEXT NOT NULL,
    at INTEGER NOT NULL,
    -- For a defect, what tells it from others.
    defect TEXT UNIQUE,
    report TEXT NOT NULL
) STRICT;

-- An id that this machine gave, and that item's id in a team's store.
CREATE TABLE aliases (
    team TEXT NOT NULL,
    alias INTEGER NOT NULL,
    item INTEGER NOT NULL,
    PRIMARY KEY (team, alias)
) STRICT, WITHOUT ROWID;

-- The team's items that were reported here, and whose fix has yet to be confirmed here.
CREATE TABLE to_confirm (
    uuid TEXT PRIMARY KEY,
    at INTEGER NOT NULL,
    -- The fix under which the call was found still wrong.
    failed_fix TEXT
) STRICT;
