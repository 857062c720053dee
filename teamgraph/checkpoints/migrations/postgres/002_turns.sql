-- One row for each time that a member, a lead or a nested team was given work.

create view turns as
with recursive given as materialized (
    select
        thread, seq, at, key,
        -- The turn that gave it the work: its key without the last two parts.
        rtrim(rtrim(rtrim(rtrim(key, '0123456789'), '/'), 'aside.0123456789'), '/') as owner,
        fields ->> 'member' as name,
        (fields ->> 'lead' is not null)::integer as lead,
        (fields ->> 'is_team' is not null)::integer as is_team,
        fields ->> 'sender' as sender,
        fields ->> 'task' as task
    from journal, readable(body) fields where kind = 'turn'
),
places (thread, key, run, member, team) as (
    select thread, key, key, null::text, fields ->> 'team'
    from journal, readable(body) fields where kind = 'run'
    union all
    select
        given.thread, given.key, run, team || '/' || name,
        case when is_team = 1 then team || '/' || name else team end
    from places join given on (given.thread, given.owner) = (places.thread, places.key)
),
opened as (select given.*, run, member from given join places using (thread, key)),
outcomes as (
    select thread, key, max(seq) as seq from journal where kind = 'outcome' group by thread, key
),
run_ends as (
    select thread, key, max(seq) as seq
    from journal where kind in ('continued', 'ended', 'forked') group by thread, key
),
forks as (select thread, max(seq) as forked from journal where kind = 'forked' group by thread),
known as (
    select
        opened.*, outcome.at as ended_at, forked,
        (readable(outcome.body) ->> 'status') as status,
        (readable(outcome.body) ->> 'error') as error,
        (readable(ended.body) ->> 'status') as run_status,
        (readable(ended.body) ->> 'reason') as reason
    from opened
    left join outcomes on (outcomes.thread, outcomes.key) = (opened.thread, opened.key)
    left join journal outcome on (outcome.thread, outcome.seq) = (opened.thread, outcomes.seq)
    left join run_ends on (run_ends.thread, run_ends.key) = (opened.thread, opened.run)
    left join journal ended
        on (ended.thread, ended.seq, ended.kind) = (opened.thread, run_ends.seq, 'ended')
    left join forks on forks.thread = opened.thread
),
judged as (
    -- A turn that fails its run has no outcome, and the run's reason starts with its member.
    select *, status is null and run_status = 'failed'
        and substr(reason, 1, length(member) + 1) in (member || ' ', member || '/') as fails_run
    from known
)
select
    threads.id as thread_id,
    cast(run as integer) as run,
    row_number() over (partition by thread order by judged.seq) - 1 as turn,
    member,
    case
        when judged.status is not null then judged.status
        when fails_run then 'failed'
        when run_status = 'failed' then 'interrupted'
        else coalesce(run_status, 'running')
    end as status,
    case when fails_run then reason else error end as error,
    sender,
    task,
    lead,
    is_team,
    to_timestamp(at) as started_at,
    ended_at - at as seconds,
    (judged.seq < coalesce(forked, 0))::integer as copied  -- from the thread that this one forked
from judged join threads on threads.number = judged.thread;
