alter table routines add column paused integer not null default 0;

-- The name of a team made in the browser is its owner's own.
alter table web_teams drop constraint web_teams_pkey, add primary key (name, owner, version);

-- Teams that the wizard has not finished.
create table web_drafts (
    owner text not null,
    id text not null,
    section text not null,  -- the step that it is at
    body text not null,  -- its setup, as JSON
    changed_at double precision not null,
    primary key (owner, id)
);

-- A fact with both a team and an agent stays in that team. Agents that were set up in the browser
-- used to see every fact of their name, so each gets a copy. Teams from Python keep the original.
insert into memories (user_key, id, team, agent, text, terms, created_at)
select m.user_key, m.id || dense_rank() over (order by s.team), s.team, m.agent, m.text, m.terms, m.created_at
from memories m join (
    select distinct owner, team, part ->> 'name' as agent
    from (
        select owner, name as team, body from web_teams union all select '', team, body from web_threads
    ) setups, jsonb_path_query(replace(body, '\u0000', '\u0020')::jsonb, 'strict $.**') part  -- jsonb holds no NUL
    where part -> 'memory' = 'true' and part -> 'members' is null
) s on s.agent = m.agent and (s.owner = '' or coalesce(m.user_key::json #>> '{}', s.owner) = s.owner)
on conflict do nothing;
update memory_shares as s set id = m.id from memories m
where m.user_key = s.user_key and m.team = s.team and m.agent is not null and substr(m.id, 1, length(s.id)) = s.id;
