//! Snapshot reads.
