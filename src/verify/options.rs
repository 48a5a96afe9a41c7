//! The arguments of `rowtide verify`.

use std::time::Duration;

pub struct VerifyOptions {
    /// Names or patterns; all captured tables without any.
    pub tables: Vec<String>,
    pub repair: bool,
    /// How many keys to list for each table and kind of difference.
    pub listed: usize,
    /// How long the connector may take to catch up.
    pub wait: Duration,
    /// How long nothing must happen before nothing more is expected.
    pub settle: Duration,
}
