//! The threads behind a delivery: one writes to the sink, and one completes the commits that trail it.
//!
//! Commits are completed one at a time and in order, so a stored state always stands for an unbroken prefix of the
//! records.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use tokio::sync::watch;

use super::batch::SinkBatch;
use super::pending_commit::PendingCommit;
use super::queue::{Command, Control, Inbox};
use crate::checkpoint::{CheckpointStore, CheckpointUpdate, CommitScheduler, State};
use crate::client::Halt;
use crate::config::sink::CommitMode;
use crate::model::{Error, Result};
use crate::sink::Sink;

/// How often a commit that is due looks whether the one before it is complete.
const BUSY_POLL: Duration = Duration::from_millis(50);
/// How often a store that has nothing to write is asked whether it still has the state.
const VERIFY_INTERVAL: Duration = Duration::from_secs(3);

type OnStored<C> = Box<dyn Fn(&CheckpointUpdate<C>) + Send + Sync>;

pub struct SinkWorker<C> {
    pub report: watch::Sender<Option<Error>>,
    pub halt: Halt,
    pub on_stored: OnStored<C>,
}

impl<C: State> SinkWorker<C> {
    /// Returns when the delivery is closed or has failed. `stored` is the state that the store has.
    pub fn run<B: SinkBatch>(
        &self,
        sink: &mut B::Sink,
        mut store: Option<CheckpointStore>,
        commit_mode: CommitMode,
        stored: Option<C>,
        inbox: Inbox<B, C>,
    ) {
        let scheduler = CommitScheduler::new(commit_mode, stored);
        match commit_mode {
            CommitMode::Trailing => self.run_trailing(sink, &mut store, scheduler, &inbox),
            CommitMode::Transactional { .. } => {
                let complete = |commit: PendingCommit<C>, sink: &mut B::Sink| {
                    commit.complete_in_transaction(sink, &mut store, &self.on_stored)
                };
                let Err(error) = self.write(sink, scheduler, &inbox, || false, complete);
                self.fail(error);
            }
        }
    }

    /// The sink goes on writing while a second thread waits for an acknowledgement and stores the checkpoint.
    fn run_trailing<B: SinkBatch>(
        &self,
        sink: &mut B::Sink,
        store: &mut Option<CheckpointStore>,
        scheduler: CommitScheduler<C>,
        inbox: &Inbox<B, C>,
    ) {
        let is_busy = &AtomicBool::new(false);
        let (commits, to_complete) = mpsc::sync_channel::<PendingCommit<C>>(0);
        std::thread::scope(|scope| {
            scope.spawn(move || {
                for commit in to_complete {
                    is_busy.store(true, Ordering::Relaxed);
                    let outcome = commit.complete_trailing(store, &self.on_stored);
                    is_busy.store(false, Ordering::Relaxed);
                    if let Err(error) = outcome {
                        return self.fail(error);
                    }
                }
            });
            let hand_over = move |commit, _: &mut B::Sink| {
                let ended = |_| Error::fatal("the checkpoint thread has ended", "Report the messages above");
                commits.send(commit).map_err(ended)
            };
            let Err(error) = self.write(sink, scheduler, inbox, || is_busy.load(Ordering::Relaxed), hand_over);
            self.fail(error);
        });
    }

    /// Writes batches, and gives each commit that is due to `complete`, until an error or the halt.
    fn write<B: SinkBatch>(
        &self,
        sink: &mut B::Sink,
        mut scheduler: CommitScheduler<C>,
        inbox: &Inbox<B, C>,
        is_busy: impl Fn() -> bool,
        mut complete: impl FnMut(PendingCommit<C>, &mut B::Sink) -> Result<()>,
    ) -> Result<Infallible> {
        let mut queued = VecDeque::new();
        let mut verify_at = Instant::now() + VERIFY_INTERVAL;
        loop {
            for command in inbox.commands.try_iter() {
                if let Command::Write { batch, .. } = &command {
                    batch.prepare(sink);
                }
                queued.push_back(command);
            }
            let wait = scheduler.due().unwrap_or(verify_at).saturating_duration_since(Instant::now());
            let wait = if wait.is_zero() && is_busy() { BUSY_POLL } else { wait };
            let command = queued.pop_front().or_else(|| inbox.commands.recv_timeout(wait).ok());
            // The inbox closes only after the halt.
            self.halt.check()?;
            let mut flush = None;
            match command {
                Some(Command::Write { batch, checkpoint, room }) => {
                    if batch.needs_commit_first(sink)? {
                        complete(PendingCommit::take(&mut scheduler, sink, None)?, sink)?;
                    }
                    batch.write_to(sink)?;
                    scheduler.note_written(Instant::now(), batch.count(), batch.size(), checkpoint);
                    inbox.recycle(batch);
                    drop(room);
                }
                Some(Command::Control(Control::Flush(done))) => flush = Some(done),
                Some(Command::Control(Control::End(ending, done))) => {
                    sink.end(ending)?;
                    let _ = done.send(());
                }
                Some(Command::Control(Control::Close)) | None => {}
            }
            let is_due = scheduler.due().unwrap_or(verify_at) <= Instant::now() && !is_busy();
            if is_due || scheduler.is_full() || flush.is_some() {
                complete(PendingCommit::take(&mut scheduler, sink, flush)?, sink)?;
                verify_at = Instant::now() + VERIFY_INTERVAL;
            }
        }
    }

    /// Keeps the first error, since later ones only follow from it.
    pub fn fail(&self, error: Error) {
        self.report.send_modify(|first| _ = first.get_or_insert(error));
        self.halt.raise();
    }
}
