-- For people. teamgraph itself reads only the journal.

-- PostgreSQL's JSON cannot hold a NUL, so it is shown as U+FFFD. Escaped backslashes are respelled
-- first, so that text which only looks like that escape stays as it is.
create function readable(body text) returns jsonb language sql immutable strict
return replace(replace(body, E'\\\\', E'\\u005c'), E'\\u0000', E'\\ufffd')::jsonb;

create view steps as
with tries as (
    select thread, key, min(seq) as first, max(seq) as latest
    from journal where kind = 'started' group by thread, key
),
forks as (select thread, max(seq) as forked from journal where kind = 'forked' group by thread),
ends as (
    select
        thread, key, max(seq) as latest,
        sum((fields #>> '{usage,requests}')::bigint) as requests,
        sum((fields #>> '{usage,input_tokens}')::bigint) as input_tokens,
        sum((fields #>> '{usage,output_tokens}')::bigint) as output_tokens,
        sum((fields #>> '{usage,cached_tokens}')::bigint) as cached_tokens,
        sum((fields #>> '{usage,cost}')::float8) as cost
    from journal join tries using (thread, key) left join forks using (thread), readable(body) fields
    -- A step that failed in the parent, and was tried again in the fork, counts from the fork on.
    where kind = 'finished' and not coalesce(forked between seq and tries.latest, false)
    group by thread, key
)
select
    threads.id as thread_id,
    substring(tries.key from '^[0-9]+')::integer as run,
    row_number() over (partition by tries.thread order by tries.first) - 1 as step,
    started_body ->> 'kind' as kind,
    started_body ->> 'name' as name,
    started_body ->> 'member' as member,
    to_timestamp(started.at) as started_at,
    finished.at - started.at as seconds,
    started_body ->> 'arguments' as arguments,
    coalesce(finished_body ->> 'result', finished_body ->> 'text') as output,
    finished_body ->> 'calls' as calls,
    finished_body ->> 'error' as error,
    coalesce(ends.requests, 0) as requests,
    coalesce(ends.input_tokens, 0) as input_tokens,
    coalesce(ends.output_tokens, 0) as output_tokens,
    coalesce(ends.cached_tokens, 0) as cached_tokens,
    ends.cost,
    (tries.latest < coalesce(forks.forked, 0))::integer as copied  -- from the thread that this one forked
from tries
join threads on threads.number = tries.thread
join journal started on (started.thread, started.seq) = (tries.thread, tries.latest)
left join ends on (ends.thread, ends.key) = (tries.thread, tries.key)
left join journal finished
    on (finished.thread, finished.seq) = (tries.thread, ends.latest) and ends.latest > tries.latest
left join forks on forks.thread = tries.thread
cross join readable(started.body) started_body
cross join readable(finished.body) finished_body;

create view runs as
with latest as (
    select thread, key, max(seq) as seq
    from journal where kind in ('run', 'continued', 'ended', 'forked') group by thread, key
)
select
    threads.id as thread_id,
    cast(run.key as integer) as run,
    run_body ->> 'id' as run_id,
    threads.team,
    threads.user_id,
    run_body ->> 'task' as task,
    case when last.kind = 'ended' then last_body ->> 'status' else 'running' end as status,
    case when last.kind = 'ended' then last_body ->> 'reason' end as reason,
    to_timestamp(run.at) as started_at,
    case when last.kind = 'ended' then to_timestamp(last.at) end as ended_at
from journal run
join threads on threads.number = run.thread
join latest on (latest.thread, latest.key) = (run.thread, run.key)
join journal last on (last.thread, last.seq) = (latest.thread, latest.seq)
cross join readable(run.body) run_body
cross join readable(last.body) last_body
where run.kind = 'run';

create view usage as
select
    thread_id, run, member, name as model,
    sum(requests) as requests,
    sum(input_tokens) as input_tokens,
    sum(output_tokens) as output_tokens,
    sum(cached_tokens) as cached_tokens,
    sum(input_tokens + output_tokens) as total_tokens,
    case when count(cost) = count(*) then sum(cost) end as cost
from steps where requests > 0 and copied = 0
group by thread_id, run, member, name;
