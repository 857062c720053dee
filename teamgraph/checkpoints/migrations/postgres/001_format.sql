-- Marks the schema as ours, and holds its format.
create table teamgraph_format (version integer not null);
insert into teamgraph_format values (0);
