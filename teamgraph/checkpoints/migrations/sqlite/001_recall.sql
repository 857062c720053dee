create table memories (
    user_key text not null,  -- the user's id as JSON, so that no user is a user too
    id text not null,
    team text,  -- a fact belongs to a team or to an agent
    agent text,
    text text not null,
    terms text not null,
    created_at real not null,
    primary key (user_key, id)
);
create table memory_shares (
    user_key text not null,
    team text not null,
    id text not null,
    primary key (user_key, team, id)
) without rowid;

create table knowledge_files (
    path text primary key,  -- as a file: URL, which can spell any name
    stamp text not null,  -- its size and times when it was read
    digest text not null
);
create index knowledge_files_by_digest on knowledge_files (digest);

create table knowledge_documents (
    id integer primary key autoincrement,
    digest text unique,  -- of its content; null while it is being deleted
    passages integer  -- null until they are all stored
);
create table knowledge_passages (
    id integer primary key,  -- its document's id << 20, plus its place there
    page integer,
    terms text not null,
    text text not null
);

create virtual table knowledge_search using fts5 (
    terms, content = knowledge_passages, content_rowid = id,
    tokenize = ascii, detail = none, columnsize = 0
);
create trigger knowledge_added after insert on knowledge_passages begin
    insert into knowledge_search (rowid, terms) values (new.id, new.terms);
end;
create trigger knowledge_removed after delete on knowledge_passages begin
    insert into knowledge_search (knowledge_search, rowid, terms) values ('delete', old.id, old.terms);
end;
