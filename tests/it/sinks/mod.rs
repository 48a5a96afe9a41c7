//! What every sink must do, on its real server, and what is particular to some.

mod kafka;
mod suite;
