-- `error` also holds the error of a tool that raised, and `name` the model that answered.
-- A step's usage includes what its own code reported.

drop view steps;
create view steps as
with tries as (
    select thread, key, min(seq) as first, max(seq) as latest
    from journal where kind = 'started' group by thread, key
),
forks as (select thread, max(seq) as forked from journal where kind = 'forked' group by thread),
ends as (
    select
        thread, key, max(seq) filter (where kind = 'finished') as latest,
        sum(json_extract(body, '$.usage.requests')) as requests,
        sum(json_extract(body, '$.usage.input_tokens')) as input_tokens,
        sum(json_extract(body, '$.usage.output_tokens')) as output_tokens,
        sum(json_extract(body, '$.usage.cached_tokens')) as cached_tokens,
        sum(json_extract(body, '$.usage.cost')) as cost
    from journal join tries using (thread, key) left join forks using (thread)
    -- A step that failed in the parent, and was tried again in the fork, counts from the fork on.
    where kind in ('finished', 'usage') and not coalesce(forked between seq and tries.latest, false)
    group by thread, key
)
select
    threads.id as thread_id,
    cast(substr(tries.key, 1, instr(tries.key, '/') - 1) as integer) as run,
    row_number() over (partition by tries.thread order by tries.first) - 1 as step,
    json_extract(started.body, '$.kind') as kind,
    coalesce(json_extract(finished.body, '$.model'), json_extract(started.body, '$.name')) as name,
    json_extract(started.body, '$.member') as member,
    datetime(started.at, 'unixepoch') as started_at,
    finished.at - started.at as seconds,
    json_extract(started.body, '$.arguments') as arguments,
    coalesce(json_extract(finished.body, '$.result'), json_extract(finished.body, '$.text')) as output,
    json_extract(finished.body, '$.calls') as calls,
    coalesce(
        json_extract(finished.body, '$.error'),
        iif(json_extract(finished.body, '$.failed'), json_extract(finished.body, '$.result'), null)
    ) as error,
    coalesce(ends.requests, 0) as requests,
    coalesce(ends.input_tokens, 0) as input_tokens,
    coalesce(ends.output_tokens, 0) as output_tokens,
    coalesce(ends.cached_tokens, 0) as cached_tokens,
    ends.cost,
    tries.latest < coalesce(forked, 0) as copied  -- from the thread that this one forked
from tries
join threads on threads.number = tries.thread
join journal started on (started.thread, started.seq) = (tries.thread, tries.latest)
left join ends on (ends.thread, ends.key) = (tries.thread, tries.key)
left join journal finished
    on (finished.thread, finished.seq) = (tries.thread, ends.latest) and ends.latest > tries.latest
left join forks on forks.thread = tries.thread;
