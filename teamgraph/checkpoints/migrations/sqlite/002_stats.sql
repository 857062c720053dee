-- Sums for `teamgraph stats`, taken from the journal. Both tables can be emptied at any time.

create table counted_threads (
    thread integer primary key,
    seq integer not null,  -- of the last record that is counted
    last_run integer not null  -- the seq that opened its latest run, from which counting goes on
);

create table counts (
    thread integer not null,
    opened integer not null,  -- the seq that opened the run
    kind text not null,  -- run, member or tool
    name text not null,  -- the run's status, the member's path or the tool's name
    run integer not null,
    started_at integer not null,  -- of the run
    calls integer not null,  -- of a tool
    failures integer not null,
    seconds real not null,
    tokens integer not null,
    cost real not null,
    unpriced integer not null,  -- requests whose cost is not known
    primary key (thread, opened, kind, name)
) without rowid;
