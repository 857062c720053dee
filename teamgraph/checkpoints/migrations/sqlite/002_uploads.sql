-- Documents and skills that were given to a team. Documents are indexed from here, by their `url`.
create table uploads (
    owner text not null,  -- a user's id, or '' where users are not told apart
    team text not null,
    kind text not null,  -- 'document' or 'skill'
    member text not null,  -- '' for the whole team
    name text not null,
    url text not null,  -- a hash of the above, and of the data
    size integer not null,
    note text not null,
    added_at real not null,
    data blob not null,
    primary key (owner, team, kind, member, name)
);
create index uploads_by_url on uploads (url);
