-- The table for signals and watermarks: signal.data.collection=DATABASE.debezium_signal
-- Run it in a captured database. Its columns are taken by their order.
CREATE TABLE debezium_signal (
    id varchar(64) PRIMARY KEY,
    type varchar(32) NOT NULL,
    data text
);

-- With read.only=true, SELECT is enough.
GRANT SELECT, INSERT, DELETE ON debezium_signal TO rowtide;
