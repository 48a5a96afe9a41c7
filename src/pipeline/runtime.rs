//! A connector on threads of its own, so that its panics, blocking calls and leftover tasks touch no other.

use std::cell::Cell;
use std::thread::JoinHandle;

use tokio::sync::oneshot;
use tracing::span::EnteredSpan;

use crate::model::{Error, Result};

thread_local! {
    /// Puts the connector's name on all that its tasks log.
    static SPAN: Cell<Option<EnteredSpan>> = const { Cell::new(None) };
}

/// Dropping it cancels the work at once, as a crash would.
pub struct ConnectorRuntime {
    thread: JoinHandle<Result<()>>,
    _cancel: oneshot::Sender<()>,
}

impl ConnectorRuntime {
    /// `tasks` says how many of its tasks can be busy at once.
    pub fn start(name: &str, tasks: usize, work: impl Future<Output = Result<()>> + Send + 'static) -> Result<Self> {
        let refused = |error| {
            Error::fatal(format!("cannot start: {error}"), "Raise the limits on threads and open files")
                .caused_by(error)
        };
        let (cancel, cancelled) = oneshot::channel();
        let span = tracing::error_span!("connector", name);
        let run = move || {
            let _entered = span.clone().entered();
            let runtime = tokio::runtime::Builder::new_multi_thread()
                .worker_threads(std::thread::available_parallelism().map_or(1, |cores| tasks.clamp(1, cores.get())))
                .on_thread_start(move || SPAN.set(Some(span.clone().entered())))
                .on_thread_stop(|| SPAN.set(None))
                .enable_all()
                .build()
                .map_err(refused)?;
            let task = runtime.spawn(work);
            let outcome = runtime.block_on(async {
                tokio::select! {
                    outcome = task => outcome.unwrap_or_else(|_| Err(panicked())),
                    _ = cancelled => Ok(()),
                }
            });
            runtime.shutdown_background();
            outcome
        };
        Ok(Self { thread: std::thread::Builder::new().spawn(run).map_err(refused)?, _cancel: cancel })
    }

    pub fn has_ended(&self) -> bool {
        self.thread.is_finished()
    }

    /// Waits for its end.
    pub fn outcome(self) -> Result<()> {
        self.thread.join().unwrap_or_else(|_| Err(panicked()))
    }
}

/// A panic's own message may quote a row or a secret, so it stays in the log.
fn panicked() -> Error {
    Error::fatal("the connector panicked", "Nothing was lost. Report the message on standard error, and restart it")
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    #[test]
    fn a_panic_fails_one_connector_and_a_drop_ends_all_its_tasks() {
        let (go, wait) = oneshot::channel();
        let sound = ConnectorRuntime::start("sound", 1, async { wait.await.map_err(|_| panicked()) }).unwrap();
        let broken = ConnectorRuntime::start("broken", 1, async { panic!("hunter2") }).unwrap();
        assert_eq!(broken.outcome().unwrap_err().cause, "the connector panicked");
        go.send(()).unwrap();
        sound.outcome().unwrap();

        let (alive, signs) = mpsc::channel();
        let stray = async move {
            alive.send(()).unwrap();
            std::future::pending::<()>().await;
            drop(alive);
        };
        let work = async {
            tokio::spawn(stray);
            std::future::pending().await
        };
        let cancelled = ConnectorRuntime::start("cancelled", 1, work).unwrap();
        signs.recv().unwrap();
        drop(cancelled);
        assert_eq!(signs.recv_timeout(std::time::Duration::from_secs(120)), Err(mpsc::RecvTimeoutError::Disconnected));
    }
}
