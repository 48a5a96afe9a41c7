//! PostgreSQL: the replication stream and snapshots.
