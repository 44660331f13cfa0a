-- By the key of each of an item's calls: its workspace, and how it failed there.
ALTER TABLE items ADD COLUMN sightings TEXT NOT NULL DEFAULT '{}';

ALTER TABLE calls ADD COLUMN workspace TEXT;
