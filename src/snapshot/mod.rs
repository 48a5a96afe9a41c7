//! Snapshots, once for both databases.
