//! MySQL and MariaDB: the binlog and snapshots.

mod catalog;
mod reader;
