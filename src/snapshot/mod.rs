//! Snapshots, once for both databases.

pub enum Request {
    Snapshot { tables: Vec<String>, filter: Option<String> },
    Pause,
    Resume,
    Stop,
}
