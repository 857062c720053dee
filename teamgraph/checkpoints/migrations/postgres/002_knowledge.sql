-- What a file shows and its passages lack, and the words in which other forms are looked for.
alter table knowledge_documents add column left_out text not null default '';
alter table knowledge_documents add column words text not null default '';
