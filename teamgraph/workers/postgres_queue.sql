-- A thread's job is deferred by the transaction that queues the thread, so it cannot be lost.

create function teamgraph_defer(thread threads) returns void language plpgsql as $$
begin
    perform procrastinate_defer_jobs_v1(array[row(
        md5(thread.team),  -- a queue's name must fit in a channel's
        'teamgraph.run',
        thread.tries,  -- as its priority, so that a dead worker's threads do not wait in line
        null,
        null,
        jsonb_build_object(
            'team', thread.team, 'thread_id', thread.id, 'fence', thread.fence, 'tries', thread.tries
        ),
        null
    )::procrastinate_job_to_defer_v1]);
end
$$;

create function teamgraph_queued() returns trigger language plpgsql set search_path from current as $$
begin
    perform teamgraph_defer(new);
    return null;
end
$$;

-- This waits for every writer of threads, and holds off new ones, so none falls between the two.
create trigger teamgraph_queued after insert or update of fence on threads
for each row when (new.status = 'queued') execute function teamgraph_queued();

select teamgraph_defer(threads) from threads where status = 'queued' order by updated_at;
