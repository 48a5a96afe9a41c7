//! Writes that go on while a test plays.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use super::database::Database;

/// Runs `script(1)`, `script(2)` and so on while `story` plays, and returns how many ran.
pub fn while_writing(db: &Database, script: impl Fn(usize) -> String + Sync, story: impl FnOnce()) -> usize {
    struct Stop<'a>(&'a AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let (stopped, count, mut session) = (AtomicBool::new(false), AtomicUsize::new(0), db.session());
    std::thread::scope(|scope| {
        let _stop = Stop(&stopped);
        scope.spawn(|| {
            while !stopped.load(Ordering::Relaxed) {
                session.sql(&script(count.fetch_add(1, Ordering::Relaxed) + 1));
                // Paces the load.
                std::thread::sleep(Duration::from_millis(4));
            }
        });
        story();
    });
    count.into_inner()
}
