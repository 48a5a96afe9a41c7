//! The database that the `database` sink writes, and that holds its state: PostgreSQL or MySQL behind one connection.

mod connection;
mod quoting;

pub use connection::{SharedConnection, TargetConnection};
pub use quoting::Quoting;
