//! What one connection has found out, for those that follow it closely.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

/// Connections come in bursts, at a start or a reconnect. After that the server or the system's roots may change.
const LIFETIME: Duration = Duration::from_secs(60);

pub struct Cache<K, V>(Mutex<Vec<(K, V, Instant)>>);

impl<K: PartialEq, V: Clone> Cache<K, V> {
    pub const fn new() -> Self {
        Self(Mutex::new(Vec::new()))
    }

    pub fn get(&self, key: &K) -> Option<V> {
        let mut entries = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        entries.retain(|(_, _, inserted)| inserted.elapsed() < LIFETIME);
        entries.iter().find(|(known, ..)| known == key).map(|(_, value, _)| value.clone())
    }

    pub fn insert(&self, key: K, value: V) {
        let mut entries = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        entries.retain(|(known, ..)| *known != key);
        entries.push((key, value, Instant::now()));
    }
}
