-- Sums for `teamgraph stats`, taken from the journal. Both tables can be emptied at any time.

create table counted_threads (
    thread bigint primary key,
    seq bigint not null,  -- of the last record that is counted
    last_run bigint not null  -- the seq that opened its latest run, from which counting goes on
);

create table counts (
    thread bigint not null,
    opened bigint not null,  -- the seq that opened the run
    kind text not null,  -- run, member or tool
    name text not null,  -- the run's status, the member's path or the tool's name
    run bigint not null,
    started_at bigint not null,  -- of the run
    calls bigint not null,  -- of a tool
    failures bigint not null,
    seconds double precision not null,
    tokens bigint not null,
    cost double precision not null,
    unpriced bigint not null,  -- requests whose cost is not known
    primary key (thread, opened, kind, name)
);
