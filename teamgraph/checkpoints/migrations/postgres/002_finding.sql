-- Rows that are derived from the journal, so that threads can be found without reading it.

-- The undecided requirements of each thread's latest run.
create table waiting (
    thread bigint not null,
    id text collate "C" not null,  -- '' stands for all of a thread of format 1, until that has been read
    kind text not null,
    asked_at double precision not null,
    expires_at double precision,
    body text not null,  -- of its record
    primary key (thread, id)
);
create index waiting_in_order on waiting (asked_at, id);
create index waiting_by_id on waiting (id);
create index waiting_by_expiry on waiting (expires_at) where expires_at is not null;
insert into waiting select number, '', '', 0, null, '' from threads
where status in ('paused', 'running', 'queued');

create index threads_running on threads (team) where status = 'running';

create table run_labels (
    thread bigint not null,
    run integer not null,
    name text not null,
    value text not null,  -- JSON
    digest text not null,  -- of the name and the value, which can be too long for an index
    primary key (thread, run, name)
);
create index run_labels_by_digest on run_labels (digest);
create index run_labels_by_name on run_labels (name);

-- Runs do not write here. A search does, for the threads that have changed.
create table thread_words (
    thread bigint primary key,
    seq bigint not null,  -- of the last record that was read
    terms text not null
);
