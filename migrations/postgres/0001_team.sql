-- A team's store. Its tables and columns are those of the SQLite store, which says what they mean,
-- so that one set of queries serves both. That is why truth values are 0 and 1, and JSON is text.

CREATE FUNCTION unixepoch() RETURNS BIGINT STABLE LANGUAGE sql
    AS 'SELECT floor(extract(epoch FROM statement_timestamp()))::BIGINT';

-- After a restart of the server, each holder has some seconds to renew its lease.
CREATE FUNCTION has_run_out(lease_until BIGINT) RETURNS BOOLEAN STABLE LANGUAGE sql
    AS $$ SELECT lease_until = 0 OR (lease_until < unixepoch()
        AND pg_postmaster_start_time() < statement_timestamp() - INTERVAL '8 seconds') $$;

-- One row. Whoever reserves money locks it.
CREATE TABLE team (id TEXT PRIMARY KEY);
INSERT INTO team VALUES (gen_random_uuid());

CREATE TABLE items (
    id BIGSERIAL PRIMARY KEY,
    uuid TEXT NOT NULL UNIQUE,
    kind TEXT NOT NULL,
    origin TEXT NOT NULL,
    reported_by TEXT,
    title TEXT NOT NULL,
    description TEXT NOT NULL,
    context TEXT NOT NULL,
    evidence TEXT,
    more_evidence TEXT NOT NULL DEFAULT '[]',
    sightings TEXT NOT NULL DEFAULT '{}',
    pack TEXT,
    foreign_owner TEXT,
    status TEXT NOT NULL DEFAULT 'open',
    reason TEXT NOT NULL DEFAULT '',
    resolution_notes TEXT NOT NULL DEFAULT '',
    reports BIGINT NOT NULL DEFAULT 1,
    approved BIGINT NOT NULL DEFAULT 0,
    needs_approval BIGINT NOT NULL DEFAULT 0,
    rejected_by_person BIGINT NOT NULL DEFAULT 0,
    is_insisted_on BIGINT NOT NULL DEFAULT 0,
    revision BIGINT NOT NULL DEFAULT 0,
    landing BIGINT NOT NULL DEFAULT 0,
    fix TEXT,
    awaits_its_fix BIGINT NOT NULL DEFAULT 0,
    extra_micros BIGINT NOT NULL DEFAULT 0,
    attempts_used BIGINT NOT NULL DEFAULT 0,
    not_before BIGINT NOT NULL DEFAULT 0,
    reopened_at BIGINT,
    created_at BIGINT NOT NULL,
    updated_at BIGINT NOT NULL,
    lane TEXT GENERATED ALWAYS AS (CASE
        WHEN status IN ('resolved', 'rejected') THEN status
        WHEN status IN ('needs_review', 'stalled') THEN 'waiting'
        WHEN needs_approval = 1 AND status != 'in_progress' THEN 'waiting'
        ELSE 'working' END) STORED,

    -- Equal for one call in different workspaces. Such items are repaired one after another.
    same_call TEXT,
    -- The machine with the files that its call needs.
    files_on TEXT,
    -- In place of that, the machine with a submission that was paid for, or '' for any machine.
    kept_on TEXT,
    -- The machine that holds it, until when by this server's clock, and which of its leases that is.
    lease_holder TEXT,
    lease_until BIGINT NOT NULL DEFAULT 0,
    lease_token TEXT
);
CREATE INDEX items_by_status ON items (status, id);
CREATE INDEX items_by_lane ON items (lane, id);
CREATE INDEX items_with_a_fix ON items (id) WHERE fix IS NOT NULL;
CREATE INDEX delayed_items ON items (not_before) WHERE not_before > 0;
CREATE INDEX items_by_call ON items (same_call, id) WHERE lane = 'working';

-- A lane's count is the sum of its rows, of which each connection changes its own.
CREATE TABLE lanes (
    lane TEXT NOT NULL,
    share INTEGER NOT NULL,
    items BIGINT NOT NULL,
    PRIMARY KEY (lane, share)
);
CREATE FUNCTION count_lanes() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO lanes SELECT lane, pg_backend_pid() % 256, change
        FROM (VALUES (old.lane, -1), (new.lane, 1)) AS changes (lane, change)
        WHERE lane IS NOT NULL ORDER BY lane
        ON CONFLICT (lane, share) DO UPDATE SET items = lanes.items + excluded.items;
    RETURN NULL;
END $$;
CREATE TRIGGER item_added AFTER INSERT OR DELETE ON items
    FOR EACH ROW EXECUTE FUNCTION count_lanes();
CREATE TRIGGER item_moved AFTER UPDATE ON items
    FOR EACH ROW WHEN (old.lane != new.lane) EXECUTE FUNCTION count_lanes();

-- Each key is a hash here, since an index takes no long text.
CREATE TABLE item_keys (
    key TEXT NOT NULL,
    item BIGINT NOT NULL REFERENCES items,
    PRIMARY KEY (key, item)
);

-- The reports that have arrived, so that one which is sent again counts once.
CREATE TABLE arrivals (
    uuid TEXT PRIMARY KEY,
    item BIGINT NOT NULL REFERENCES items,
    at BIGINT NOT NULL DEFAULT unixepoch()
);

CREATE TABLE notes (
    id BIGSERIAL PRIMARY KEY,
    item BIGINT NOT NULL REFERENCES items,
    at BIGINT NOT NULL,
    person TEXT,
    text TEXT NOT NULL
);
CREATE INDEX notes_by_item ON notes (item);

CREATE TABLE attempts (
    id BIGSERIAL PRIMARY KEY,
    item BIGINT NOT NULL REFERENCES items,
    author TEXT NOT NULL,
    person TEXT,
    prior_status TEXT NOT NULL,
    wanted_since BIGINT,
    started_at BIGINT NOT NULL,
    finished_at BIGINT,
    outcome TEXT,
    approach TEXT NOT NULL DEFAULT '',
    reason TEXT NOT NULL DEFAULT '',
    diff TEXT NOT NULL DEFAULT '',
    test_result TEXT NOT NULL DEFAULT '',
    git_commit TEXT,
    receipt TEXT,
    unjudged TEXT
);
CREATE INDEX attempts_by_item ON attempts (item);
CREATE INDEX running_attempts ON attempts (id) WHERE outcome IS NULL;
CREATE INDEX repairs_by_time ON attempts (finished_at) WHERE outcome = 'resolved';

CREATE TABLE bans (
    item BIGINT NOT NULL REFERENCES items,
    fingerprint TEXT NOT NULL,
    scope TEXT NOT NULL,
    reason TEXT NOT NULL,
    PRIMARY KEY (item, fingerprint, scope)
);
CREATE INDEX bans_by_fingerprint ON bans (fingerprint);

CREATE TABLE charges (
    id BIGSERIAL PRIMARY KEY,
    item BIGINT REFERENCES items,
    attempt BIGINT REFERENCES attempts,
    at BIGINT NOT NULL,
    micros BIGINT NOT NULL,
    is_sent BIGINT NOT NULL DEFAULT 1,
    -- For one of no item, which `store move` must not bring twice.
    moved_as TEXT UNIQUE
);
CREATE INDEX charges_by_item ON charges (item, attempt);
CREATE INDEX charges_by_time ON charges (at);

CREATE TABLE wrong_answers (
    item BIGINT NOT NULL REFERENCES items,
    call TEXT NOT NULL,
    answer TEXT NOT NULL,
    PRIMARY KEY (item, call)
);

CREATE TABLE notices (
    id BIGSERIAL PRIMARY KEY,
    at BIGINT NOT NULL,
    event TEXT NOT NULL,
    item BIGINT NOT NULL REFERENCES items,
    branch TEXT
);
CREATE TABLE receivers (
    name TEXT PRIMARY KEY,
    last_notice BIGINT NOT NULL DEFAULT 0,
    is_sending BIGINT NOT NULL DEFAULT 0,
    address TEXT NOT NULL DEFAULT '',
    not_before BIGINT NOT NULL DEFAULT 0,
    failure TEXT,
    failed_at BIGINT
);

-- The machines that have watched, and when each last did.
CREATE TABLE machines (
    id TEXT PRIMARY KEY,
    person TEXT NOT NULL,
    can_repair BIGINT NOT NULL,
    seen_at BIGINT NOT NULL
);
