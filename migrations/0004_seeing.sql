-- Format 1 lacks this copy, and lanes go by it.
UPDATE items SET needs_approval = NOT approved AND (kind != 'bug' OR origin = 'import');

ALTER TABLE items ADD COLUMN lane TEXT GENERATED ALWAYS AS (CASE
    WHEN status IN ('resolved', 'rejected') THEN status
    WHEN status IN ('needs_review', 'stalled') THEN 'waiting'
    WHEN needs_approval AND status != 'in_progress' THEN 'waiting'
    ELSE 'working' END) VIRTUAL;
CREATE INDEX items_by_lane ON items (lane, id);

-- Counting the rows would take longer as the queue grows.
CREATE TABLE lanes (lane TEXT PRIMARY KEY, items INTEGER NOT NULL) STRICT, WITHOUT ROWID;
INSERT INTO lanes VALUES ('waiting', 0), ('working', 0), ('resolved', 0), ('rejected', 0);
UPDATE lanes SET items = (SELECT count(*) FROM items WHERE items.lane = lanes.lane);
CREATE TRIGGER item_added AFTER INSERT ON items BEGIN
    UPDATE lanes SET items = items + 1 WHERE lane = new.lane;
END;
CREATE TRIGGER item_moved AFTER UPDATE ON items WHEN old.lane != new.lane BEGIN
    UPDATE lanes SET items = items - 1 WHERE lane = old.lane;
    UPDATE lanes SET items = items + 1 WHERE lane = new.lane;
END;

-- What a reported call gave when it was reproduced, by the key of that call.
CREATE TABLE wrong_answers (
    item INTEGER NOT NULL REFERENCES items,
    call TEXT NOT NULL,
    answer TEXT NOT NULL,
    PRIMARY KEY (item, call)
) STRICT;

-- The calls of one tool in one period, which is so many seconds long and starts `at`.
CREATE TABLE tallies (
    period INTEGER NOT NULL,
    at INTEGER NOT NULL,
    source TEXT NOT NULL,
    tool TEXT NOT NULL,
    calls INTEGER NOT NULL,
    errors INTEGER NOT NULL,
    defects INTEGER NOT NULL,
    bad_input INTEGER NOT NULL,
    latencies TEXT NOT NULL,
    PRIMARY KEY (period, at, source, tool)
) STRICT, WITHOUT ROWID;

-- When its item was filed, or had last been reopened.
ALTER TABLE attempts ADD COLUMN wanted_since INTEGER;
CREATE INDEX repairs_by_time ON attempts (finished_at) WHERE outcome = 'resolved';

-- What `notify` sends, and how far each of its receivers has come.
CREATE TABLE notices (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    at INTEGER NOT NULL,
    event TEXT NOT NULL,
    item INTEGER NOT NULL REFERENCES items,
    branch TEXT
) STRICT;
CREATE TABLE receivers (
    name TEXT PRIMARY KEY,
    last_notice INTEGER NOT NULL DEFAULT 0,
    is_sending INTEGER NOT NULL DEFAULT 0,
    -- A hash of the address that could not be reached, and when to try that again.
    address TEXT NOT NULL DEFAULT '',
    not_before INTEGER NOT NULL DEFAULT 0,
    failure TEXT,
    failed_at INTEGER
) STRICT, WITHOUT ROWID;
INSERT INTO receivers (name) VALUES ('command'), ('url');

-- False from an attempt's reservation until its request leaves.
ALTER TABLE charges ADD COLUMN is_sent INTEGER NOT NULL DEFAULT 1;
