-- For people, with sqlite-utils or Datasette. teamgraph itself reads only the journal.

create view steps as
with tries as (
    select thread, key, min(seq) as first, max(seq) as latest
    from journal where kind = 'started' group by thread, key
),
forks as (select thread, max(seq) as forked from journal where kind = 'forked' group by thread),
ends as (
    select
        thread, key, max(seq) as latest,
        sum(json_extract(body, '$.usage.requests')) as requests,
        sum(json_extract(body, '$.usage.input_tokens')) as input_tokens,
        sum(json_extract(body, '$.usage.output_tokens')) as output_tokens,
        sum(json_extract(body, '$.usage.cached_tokens')) as cached_tokens,
        sum(json_extract(body, '$.usage.cost')) as cost
    from journal join tries using (thread, key) left join forks using (thread)
    -- A step that failed in the parent, and was tried again in the fork, counts from the fork on.
    where kind = 'finished' and not coalesce(forked between seq and tries.latest, false)
    group by thread, key
)
select
    threads.id as thread_id,
    cast(substr(tries.key, 1, instr(tries.key, '/') - 1) as integer) as run,
    row_number() over (partition by tries.thread order by tries.first) - 1 as step,
    json_extract(started.body, '$.kind') as kind,
    json_extract(started.body, '$.name') as name,
    json_extract(started.body, '$.member') as member,
    datetime(started.at, 'unixepoch') as started_at,
    finished.at - started.at as seconds,
    json_extract(started.body, '$.arguments') as arguments,
    coalesce(json_extract(finished.body, '$.result'), json_extract(finished.body, '$.text')) as output,
    json_extract(finished.body, '$.calls') as calls,
    json_extract(finished.body, '$.error') as error,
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

create view runs as
with latest as (
    select thread, key, max(seq) as seq
    from journal where kind in ('run', 'continued', 'ended', 'forked') group by thread, key
)
select
    threads.id as thread_id,
    cast(run.key as integer) as run,
    json_extract(run.body, '$.id') as run_id,
    threads.team,
    threads.user_id,
    json_extract(run.body, '$.task') as task,
    iif(last.kind = 'ended', json_extract(last.body, '$.status'), 'running') as status,
    iif(last.kind = 'ended', json_extract(last.body, '$.reason'), null) as reason,
    datetime(run.at, 'unixepoch') as started_at,
    iif(last.kind = 'ended', datetime(last.at, 'unixepoch'), null) as ended_at
from journal run
join threads on threads.number = run.thread
join latest on (latest.thread, latest.key) = (run.thread, run.key)
join journal last on (last.thread, last.seq) = (latest.thread, latest.seq)
where run.kind = 'run';

create view usage as
select
    thread_id, run, member, name as model,
    sum(requests) as requests,
    sum(input_tokens) as input_tokens,
    sum(output_tokens) as output_tokens,
    sum(cached_tokens) as cached_tokens,
    sum(input_tokens + output_tokens) as total_tokens,
    iif(count(cost) = count(*), sum(cost), null) as cost
from steps where requests > 0 and not copied
group by thread_id, run, member, name;
