alter table routines add column paused integer not null default 0;

-- The name of a team made in the browser is its owner's own.
create table earlier_web_teams as select * from web_teams;
drop table web_teams;
create table web_teams (
    owner text not null,  -- a user's id, or '' where users are not told apart
    name text not null,
    version integer not null,
    body text not null,  -- its setup, as JSON
    primary key (name, owner, version)
);
insert into web_teams select * from earlier_web_teams;
drop table earlier_web_teams;

-- Teams that the wizard has not finished.
create table web_drafts (
    owner text not null,
    id text not null,
    section text not null,  -- the step that it is at
    body text not null,  -- its setup, as JSON
    changed_at real not null,
    primary key (owner, id)
);

-- A fact with both a team and an agent stays in that team. Agents that were set up in the browser
-- used to see every fact of their name, so each gets a copy. Teams from Python keep the original.
insert into memories (user_key, id, team, agent, text, terms, created_at)
select m.user_key, m.id || dense_rank() over (order by s.team), s.team, m.agent, m.text, m.terms, m.created_at
from memories m join (
    select distinct owner, team, json_extract(part.value, '$.name') as agent
    from (
        select owner, name as team, body from web_teams union all select '', team, body from web_threads
    ), json_tree(body) part
    where case part.type when 'object' then
        json_extract(part.value, '$.memory') and json_type(part.value, '$.members') is null end
) s on s.agent = m.agent and (s.owner = '' or coalesce(json_extract(m.user_key, '$'), s.owner) = s.owner)
where true on conflict do nothing;
update memory_shares as s set id = m.id from memories m
where m.user_key = s.user_key and m.team = s.team and m.agent is not null and substr(m.id, 1, length(s.id)) = s.id;
