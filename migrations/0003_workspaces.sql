-- By the key of each of an item's calls: its workspace, and how it failed there.
ALTER TABLE items ADD COLUMN sightings TEXT NOT NULL DEFAULT '{}';

ALTER TABLE calls ADD COLUMN workspace TEXT;

-- A person has retried it after the host turned it away.
ALTER TABLE items ADD COLUMN is_insisted_on INTEGER NOT NULL DEFAULT 0;

-- A hash of the latest answer to a call, by a hash of that call.
CREATE TABLE answers (
    sequence INTEGER PRIMARY KEY,
    call TEXT NOT NULL UNIQUE,
    answer TEXT NOT NULL
) STRICT;
