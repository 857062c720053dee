-- Teams made in the browser. Each change adds a version, so that a thread can keep its setup.
create table web_teams (
    owner text not null,  -- a user's id, or '' where users are not told apart
    name text not null,
    version integer not null,
    body text not null,  -- a team file, as JSON
    primary key (name, version)  -- workers know a team by its name alone
);

-- A thread's options. The thread itself may be in another store.
create table web_threads (
    team text not null,
    id text not null,
    created_at real not null,  -- of the thread, since an id can be used again
    body text not null,
    primary key (team, id)
);
