CREATE TABLE log (
    id INTEGER NOT NULL,
    settings TEXT NOT NULL,
    empty_pages INTEGER NOT NULL,
    next_id INTEGER NOT NULL DEFAULT 1,
    last_time INTEGER NOT NULL DEFAULT 0,
    records INTEGER NOT NULL DEFAULT 0,
    is_locked INTEGER NOT NULL DEFAULT 0,
    wanted INTEGER NOT NULL DEFAULT 0,
    level INTEGER NOT NULL DEFAULT 0,
    state TEXT NOT NULL DEFAULT 'ready',
    lost INTEGER NOT NULL DEFAULT 0,
    unnoted INTEGER NOT NULL DEFAULT 0,
    skipped INTEGER NOT NULL DEFAULT 0,
    repeats INTEGER NOT NULL DEFAULT 0,
    writes INTEGER NOT NULL DEFAULT 0
) STRICT;

CREATE TABLE blocks (
    last_id INTEGER PRIMARY KEY,
    first_id INTEGER NOT NULL,
    time INTEGER NOT NULL,
    records INTEGER NOT NULL,
    checksum INTEGER NOT NULL,
    data BLOB NOT NULL
) STRICT;
CREATE INDEX blocks_by_time ON blocks (time);

CREATE TABLE schemas (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    time INTEGER NOT NULL,
    checksum INTEGER NOT NULL,
    data BLOB NOT NULL
) STRICT;
CREATE INDEX schemas_by_checksum ON schemas (checksum);

CREATE TABLE streams (
    source INTEGER PRIMARY KEY,
    first INTEGER NOT NULL,
    next INTEGER NOT NULL,
    run INTEGER NOT NULL,
    time INTEGER NOT NULL
) STRICT;
CREATE INDEX streams_by_time ON streams (time);

CREATE TABLE event_ids (id BLOB PRIMARY KEY, time INTEGER NOT NULL) STRICT, WITHOUT ROWID;
CREATE INDEX event_ids_by_time ON event_ids (time);

CREATE TABLE journal (
    id INTEGER PRIMARY KEY,
    kind TEXT NOT NULL,
    a TEXT NOT NULL,
    b TEXT NOT NULL,
    c TEXT NOT NULL
) STRICT;

CREATE TABLE subscriptions (
    name TEXT PRIMARY KEY,
    pattern TEXT NOT NULL,
    filter BLOB NOT NULL,
    attempts INTEGER NOT NULL,
    next_id INTEGER NOT NULL,
    lost INTEGER NOT NULL DEFAULT 0,
    pending BLOB NOT NULL DEFAULT x''
) STRICT;

CREATE TABLE dead_letters (
    record INTEGER NOT NULL,
    name TEXT NOT NULL,
    time INTEGER NOT NULL,
    attempts INTEGER NOT NULL,
    reason TEXT NOT NULL,
    PRIMARY KEY (record, name)
) STRICT, WITHOUT ROWID;
