-- Whose tool the evidence calls, and the calls that later reporters added.
ALTER TABLE items ADD COLUMN pack TEXT;
ALTER TABLE items ADD COLUMN foreign_owner TEXT;
ALTER TABLE items ADD COLUMN more_evidence TEXT NOT NULL DEFAULT '[]';
-- The fix that resolved it, and whether it is stalled only because that is not served.
ALTER TABLE items ADD COLUMN fix TEXT;
ALTER TABLE items ADD COLUMN awaits_its_fix INTEGER NOT NULL DEFAULT 0;
-- A copy of what the item says, so that looking for work can skip such rows.
ALTER TABLE items ADD COLUMN needs_approval INTEGER NOT NULL DEFAULT 0;
CREATE INDEX items_with_a_fix ON items (id) WHERE fix IS NOT NULL;

ALTER TABLE attempts ADD COLUMN unjudged TEXT;

UPDATE items SET fix = (
    SELECT CASE WHEN outcome = 'resolved' AND git_commit IS NOT NULL THEN json_object(
        'commit', json_object('item', printf('FB-%03d', items.id), 'uuid', items.uuid, 'hash', git_commit),
        'swaps', json(coalesce(receipt ->> '$.binaries', '[]'))) END
    FROM attempts WHERE item = items.id AND outcome IN ('resolved', 'rolled_back')
    ORDER BY id DESC LIMIT 1);

-- Format 1 kept these two facts only in the reason.
UPDATE items SET rejected_by_person = 1, reopened_at = updated_at
    WHERE status = 'stalled' AND reason LIKE 'rolled back by a person%';
UPDATE items SET foreign_owner = 'another server'
    WHERE reason LIKE '%, not to a pack, so the fixer cannot edit it.%';

-- Several fixes of one pack can be on probation at once.
ALTER TABLE probations RENAME TO single_probations;
CREATE TABLE probations (
    pack TEXT NOT NULL,
    release TEXT NOT NULL,
    predecessor TEXT NOT NULL,
    item INTEGER NOT NULL REFERENCES items,
    started_at INTEGER NOT NULL,
    calls INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (pack, item)
) STRICT;
INSERT INTO probations SELECT * FROM single_probations;
DROP TABLE single_probations;

-- A journalled defect, and a fix that was on probation when it happened.
CREATE TABLE suspects (
    call TEXT NOT NULL,
    item INTEGER NOT NULL REFERENCES items,
    failed_replays INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (call, item)
) STRICT, WITHOUT ROWID;
INSERT INTO suspects (call, item)
    SELECT id, item FROM probations JOIN calls USING (pack, release) WHERE suspect;
