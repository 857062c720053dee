create index threads_for_workers on threads (lease_until) where tries is not null;
create index threads_by_expiry on threads (expires_at) where expires_at is not null;

-- Any role may LISTEN on any channel, so the feed's channels have names that only we can read.
alter table teamgraph_format add column channel text not null default md5(gen_random_uuid()::text);

create table copies (digest text not null);  -- of the store that was copied into this one
