create table routines (
    id text primary key,
    team text not null,
    name text not null,
    cron text not null,
    timezone text not null,
    task text not null,
    user_id text,
    origin text,  -- where the command line found its team
    next_at real not null,
    last_at real,
    last_thread text,
    error text  -- why its last time started no thread
);
create index routines_by_time on routines (next_at);
