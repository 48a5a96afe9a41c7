-- The table for signals and watermarks: signal.data.collection=public.debezium_signal
-- Its columns are taken by their order. The primary key lets insert_delete watermarks be deleted under a publication.
CREATE TABLE public.debezium_signal (
    id varchar(64) PRIMARY KEY,
    type varchar(32) NOT NULL,
    data text
);

-- With read.only=true, SELECT is enough.
GRANT SELECT, INSERT, DELETE ON public.debezium_signal TO rowtide;
