create table checkpoints (
    thread_id text collate "C" not null,
    namespace text collate "C" not null,
    checkpoint_id text collate "C" not null,
    parent_id text,
    run_id text,
    type text not null,  -- how the serializer encoded `data`
    data bytea not null,  -- the checkpoint and its metadata
    primary key (thread_id, namespace, checkpoint_id)
);
create index checkpoints_by_run on checkpoints (run_id) where run_id is not null;

create table writes (
    thread_id text collate "C" not null,
    namespace text collate "C" not null,
    checkpoint_id text collate "C" not null,
    task_id text not null,
    slot integer not null,  -- its place among the task's writes; below zero for an error or interrupt
    task_path text not null,
    channel text not null,
    type text not null,
    data bytea not null,
    primary key (thread_id, namespace, checkpoint_id, task_id, slot)
);
