//! What the pipeline does around the stream: retries, ends, heartbeats and re-selection.

mod ends;
mod heartbeats;
mod reselect;
mod retries;
mod toast;
