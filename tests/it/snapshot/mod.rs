//! Snapshots on both databases.

mod incremental;
mod initial;
mod keys;
mod limits;
mod many;
mod modes;
pub mod scene;
mod signals;
mod windows;
