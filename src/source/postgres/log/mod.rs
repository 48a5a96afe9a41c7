//! Following a replication slot: the connections and tasks around the assembler in `wal`.

mod driver;
mod lookup;
mod poller;
mod status;

pub use driver::{StartedStream, WalLog};
pub use lookup::materialized_views;
