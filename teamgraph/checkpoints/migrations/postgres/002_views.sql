-- `error` also holds the error of a tool that raised, and `name` the model that answered.
-- A step's usage includes what its own code reported.

create or replace view steps as
with tries as (
    select thread, key, min(seq) as first, max(seq) as latest
    from journal where kind = 'started' group by thread, key
),
forks as (select thread, max(seq) as forked from journal where kind = 'forked' group by thread),
ends as (
    select
        thread, key, max(seq) filter (where kind = 'finished') as latest,
        sum((fields #>> '{usage,requests}')::bigint) as requests,
        sum((fields #>> '{usage,input_tokens}')::bigint) as input_tokens,
        sum((fields #>> '{usage,output_tokens}')::bigint) as output_tokens,
        sum((fields #>> '{usage,cached_tokens}')::bigint) as cached_tokens,
        sum((fields #>> '{usage,cost}')::float8) as cost
    from journal join tries using (thread, key) left join forks using (thread), readable(body) fields
    -- A step that failed in the parent, and was tried again in the fork, counts from the fork on.
    where kind in ('finished', 'usage') and not coalesce(forked between seq and tries.latest, false)
    group by thread, key
)
select
    threads.id as thread_id,
    substring(tries.key from '^[0-9]+')::integer as run,
    row_number() over (partition by tries.thread order by tries.first) - 1 as step,
    started_body ->> 'kind' as kind,
    coalesce(finished_body ->> 'model', started_body ->> 'name') as name,
    started_body ->> 'member' as member,
    to_timestamp(started.at) as started_at,
    finished.at - started.at as seconds,
    started_body ->> 'arguments' as arguments,
    coalesce(finished_body ->> 'result', finished_body ->> 'text') as output,
    finished_body ->> 'calls' as calls,
    coalesce(
        finished_body ->> 'error',
        case when finished_body ->> 'failed' = 'true' then finished_body ->> 'result' end
    ) as error,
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
