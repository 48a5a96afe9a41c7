//! Snapshots on both databases.

mod collation;
mod incremental;
mod initial;
mod keys;
mod lag;
mod limits;
mod locks;
mod many;
mod modes;
mod patterns;
pub mod scene;
mod signals;
mod windows;
