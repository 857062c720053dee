create index threads_for_workers on threads (lease_until) where tries is not null;
create index threads_in_line on threads (tries desc, updated_at) where status = 'queued';
create index threads_by_expiry on threads (expires_at) where expires_at is not null;

create table copies (digest text not null);  -- of the store that was copied into this one
