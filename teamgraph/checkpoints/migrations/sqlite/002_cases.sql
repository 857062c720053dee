-- Threads that were saved as cases in the browser.

create table saved_cases (
    thread integer primary key,
    seq integer not null,  -- of the last record that belongs to the case
    expected text not null
);
