-- Who is told of a thread's events: 1 for its team's hooks, plus 2 for a server's webhook.
alter table threads add column notifies integer not null default 0;

-- Events that have yet to be delivered. Each is written with its record.
create table notices (
    thread integer not null,
    seq integer not null,  -- of its record
    receiver integer not null,  -- 1 or 2, as in `notifies`
    due_at real not null,
    owner text,  -- the process that is delivering it
    tries integer not null default 0,
    done text not null default '[]',  -- the hooks that have had it, as JSON
    primary key (thread, seq, receiver)
);
create index notices_by_time on notices (due_at);
create index notices_by_owner on notices (owner) where owner is not null;
