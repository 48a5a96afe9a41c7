//! The tables as of a binlog position, followed through DDL.
