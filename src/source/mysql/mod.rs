//! MySQL and MariaDB: the binlog and snapshots.

mod catalog;
mod connection;
mod gtid;
mod position;
mod reader;
mod server;
mod tls;
