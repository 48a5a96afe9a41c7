//! Joins a sink to a checkpoint store.
