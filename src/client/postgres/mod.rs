//! Connections to the server: for queries, and for replication.

mod certificates;
mod connect;
mod fault;
mod lsn;
mod pace;
mod replication;
mod session;
mod socket;
pub mod sql;
mod tls;
mod wire;

pub use lsn::Lsn;
pub use pace::{Backlog, Pace};
pub use replication::{Replication, SystemIdentity};
pub use session::{Session, Text, column, text};
pub use wire::{CopyData, Incoming, Outgoing};
