-- The team's thread whose records a checkpoint holds, so that it can be deleted with that thread.
alter table checkpoints add column team_thread text;
create index checkpoints_by_team_thread on checkpoints (team_thread) where team_thread is not null;
