create table threads (
    number integer primary key autoincrement,  -- never used twice, so a deleted thread stays fenced
    id text not null unique,
    team text not null,
    user_id text,
    title text not null default '',  -- the start of its first task, for lists
    status text not null,
    parent text,  -- the id of the thread that it was forked from
    origin text,  -- where the command line found its team
    named integer not null default 1,  -- 0 if nobody chose its id
    seq integer not null default 0,  -- of its last record
    owner text,  -- the process that holds its lease
    fence integer not null default 0,
    lease_until real not null default 0,
    cancel integer not null default 0,  -- 1 graceful, 2 at once
    tries integer,  -- null unless its run was submitted; else how often a worker took it and died
    expires_at real,  -- when a paused run's first approval expires
    created_at real not null,
    updated_at real not null
);
create index threads_by_team on threads (team, user_id);

create table journal (
    thread integer not null,
    seq integer not null,
    at real not null,
    key text not null,
    kind text not null,
    body text not null
);
create unique index journal_in_order on journal (thread, seq);

create table blobs (hash text primary key, data blob not null);
create table thread_blobs (
    hash text not null,
    thread integer not null,
    primary key (thread, hash)
) without rowid;
create index thread_blobs_by_hash on thread_blobs (hash);
