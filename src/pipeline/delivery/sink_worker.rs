//! The threads behind a delivery: one writes to the sink, and one settles the cuts that trail it.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use tokio::sync::{OwnedSemaphorePermit, oneshot, watch};

use super::output::Output;
use crate::checkpoint::{Cadence, Checkpoint, CheckpointStore, CommitScheduler, State, Stored, Update};
use crate::client::Halt;
use crate::model::{Error, Records, Result};
use crate::sink::{Receipt, Sink};

/// How soon a cut is tried again while the one before it is being settled.
const RETRY: Duration = Duration::from_millis(50);
/// How often a store that has nothing to write is asked whether it still has the state.
const VERIFY_INTERVAL: Duration = Duration::from_secs(3);
/// A buffer that held more is freed rather than reused.
const MAX_SPARE_BYTES: usize = 2 << 20;

#[expect(clippy::large_enum_variant, reason = "nearly every order is a write")]
pub enum Order<C> {
    Write { records: Records, checkpoint: Option<Checkpoint<C>>, room: OwnedSemaphorePermit },
    Flush(oneshot::Sender<()>),
    End { is_complete: bool, done: oneshot::Sender<()> },
}

struct PendingCommit<C> {
    receipt: Option<Receipt>,
    update: Option<Update<C>>,
    flush: Option<oneshot::Sender<()>>,
}

pub type OnStored<C> = Box<dyn Fn(&Update<C>) + Send + Sync>;

pub struct SinkWorker<C> {
    pub inbox: mpsc::Receiver<Order<C>>,
    pub used: mpsc::SyncSender<Records>,
    pub report: watch::Sender<Option<Error>>,
    pub halt: Halt,
    pub on_stored: OnStored<C>,
}

impl<C: State> SinkWorker<C> {
    pub fn run(
        self,
        open: impl FnOnce(&Halt) -> Result<(Output, Option<Stored<C>>)>,
        opened: oneshot::Sender<Option<Stored<C>>>,
    ) {
        let (Output { mut sink, mut journal, cadence }, stored) = match open(&self.halt) {
            Ok(opened) => opened,
            Err(error) => return fail(&self.report, &self.halt, error),
        };
        let scheduler = CommitScheduler::new(cadence, stored.as_ref().map(|stored| stored.state.clone()));
        let _ = opened.send(stored);
        match cadence {
            Cadence::Trailing => self.trail(&mut *sink, scheduler, &mut journal),
            Cadence::Transactional { .. } => {
                self.write(&mut *sink, scheduler, || false, |cut| cut.commit(&mut journal, &self.on_stored));
            }
        }
    }

    fn trail(&self, sink: &mut dyn Sink, scheduler: CommitScheduler<C>, journal: &mut Option<CheckpointStore>) {
        let (report, halt, on_stored) = (&self.report, &self.halt, &self.on_stored);
        let is_busy = &AtomicBool::new(false);
        let (cuts, to_settle) = mpsc::sync_channel::<PendingCommit<C>>(0);
        std::thread::scope(|scope| {
            scope.spawn(move || {
                for cut in to_settle {
                    is_busy.store(true, Ordering::Relaxed);
                    let settled = cut.settle(journal, on_stored);
                    is_busy.store(false, Ordering::Relaxed);
                    if let Err(error) = settled {
                        return fail(report, halt, error);
                    }
                }
            });
            let hand_over = move |cut| {
                cuts.send(cut).map_err(|_| Error::fatal("the checkpoint thread has ended", "Report the messages above"))
            };
            self.write(sink, scheduler, || is_busy.load(Ordering::Relaxed), hand_over);
        });
    }

    /// Returns when the delivery is closed or has failed.
    fn write(
        &self,
        sink: &mut dyn Sink,
        mut scheduler: CommitScheduler<C>,
        is_busy: impl Fn() -> bool,
        mut settle: impl FnMut(PendingCommit<C>) -> Result<()>,
    ) {
        let mut foreseen = VecDeque::new();
        let mut verify_at = Instant::now() + VERIFY_INTERVAL;
        let mut step = || {
            for order in self.inbox.try_iter() {
                if let Order::Write { records, .. } = &order {
                    sink.foresee(records);
                }
                foreseen.push_back(order);
            }
            let wait = scheduler.due().unwrap_or(verify_at).saturating_duration_since(Instant::now());
            let order = match (foreseen.pop_front(), wait) {
                (Some(order), _) => Ok(order),
                (None, Duration::ZERO) if is_busy() => self.inbox.recv_timeout(RETRY),
                (None, wait) => self.inbox.recv_timeout(wait),
            };
            // A closed inbox comes with a halt.
            self.halt.check()?;
            let mut flush = None;
            match order {
                Ok(Order::Write { mut records, checkpoint, room }) => {
                    if sink.must_commit_before(&records)? {
                        settle(PendingCommit::of(&mut scheduler, sink, None))?;
                    }
                    sink.write(&records)?;
                    scheduler.enter(Instant::now(), records.len(), records.size(), checkpoint);
                    if records.size() <= MAX_SPARE_BYTES {
                        records.clear();
                        let _ = self.used.try_send(records);
                    }
                    drop(room);
                }
                Ok(Order::Flush(done)) => flush = Some(done),
                Ok(Order::End { is_complete, done }) => sink.end(is_complete).map(|()| _ = done.send(()))?,
                Err(_) => {}
            }
            let is_due = scheduler.due().unwrap_or(verify_at) <= Instant::now() && !is_busy();
            if is_due || scheduler.is_full() || flush.is_some() {
                settle(PendingCommit::of(&mut scheduler, sink, flush))?;
                verify_at = Instant::now() + VERIFY_INTERVAL;
            }
            Ok(())
        };
        loop {
            if let Err(error) = step() {
                return fail(&self.report, &self.halt, error);
            }
        }
    }
}

impl<C: State> PendingCommit<C> {
    fn of(scheduler: &mut CommitScheduler<C>, sink: &mut dyn Sink, flush: Option<oneshot::Sender<()>>) -> Self {
        let (has_records, update) = scheduler.cut();
        Self { receipt: (has_records || update.is_some()).then(|| sink.receipt()), update, flush }
    }

    /// The records first, then the state that says so.
    fn settle(mut self, journal: &mut Option<CheckpointStore>, on_stored: impl Fn(&Update<C>)) -> Result<()> {
        self.redeem()?;
        self.save(journal)?;
        self.announce(on_stored);
        Ok(())
    }

    /// The state joins the records' transaction, which the receipt commits.
    fn commit(mut self, journal: &mut Option<CheckpointStore>, on_stored: impl Fn(&Update<C>)) -> Result<()> {
        self.save(journal)?;
        self.redeem()?;
        self.announce(on_stored);
        Ok(())
    }

    fn redeem(&mut self) -> Result<()> {
        self.receipt.take().map_or(Ok(()), |receipt| receipt())
    }

    fn save(&self, journal: &mut Option<CheckpointStore>) -> Result<()> {
        match (journal, &self.update) {
            (Some(journal), Some(update)) => journal.save(update),
            (Some(journal), None) => journal.verify(),
            (None, _) => Ok(()),
        }
    }

    fn announce(self, on_stored: impl Fn(&Update<C>)) {
        if let Some(update) = &self.update {
            on_stored(update);
        }
        if let Some(done) = self.flush {
            let _ = done.send(());
        }
    }
}

/// Keeps the first error, since later ones only follow from it.
fn fail(report: &watch::Sender<Option<Error>>, halt: &Halt, error: Error) {
    report.send_modify(|first| _ = first.get_or_insert(error));
    halt.raise();
}
