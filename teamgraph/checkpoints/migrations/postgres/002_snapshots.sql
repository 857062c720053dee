-- The latest snapshot of each long thread. It is only a cache, so any row may be deleted.

create table snapshots (
    thread bigint primary key,
    checksum text not null,
    data bytea not null
);
