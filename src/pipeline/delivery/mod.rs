//! Joins a sink to a checkpoint store.
//!
//! A state is reported as stored only after every record sent before it is durable, and then the state itself. Both
//! happen on threads of their own, so the stream waits only when the queue to them is full.

mod memory;
mod output;
mod sink_worker;
#[cfg(test)]
mod tests;

use std::sync::{Arc, mpsc};
use std::time::Duration;

use tokio::sync::{Semaphore, oneshot, watch};

use crate::checkpoint::Update;
pub use crate::checkpoint::{Checkpoint, State, Stored};
use crate::client::{Halt, HaltGuard};
use crate::config::Connector;
use crate::config::sink::SinkSettings;
use crate::model::{Error, Records, Result};
pub use memory::Memory;
use output::Output;
use sink_worker::{Order, SinkWorker};

/// The bytes that may wait for the sink. A larger batch goes alone.
const QUEUE_BYTES: usize = 2 << 20;
/// What a batch counts for beyond its records.
const BATCH_OVERHEAD: usize = 4 << 10;
/// Enough to fill the queue, so that a backlog allocates nothing.
const SPARE_BUFFERS: usize = 8;
/// A write to a full pipe cannot be interrupted, so closing does not wait for ever.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(5);

/// After a transient error, close it, open another, and go on from the state that that one finds.
pub struct Delivery<C> {
    orders: mpsc::Sender<Order<C>>,
    room: Arc<Semaphore>,
    spares: mpsc::Receiver<Records>,
    /// Closed once the threads have ended.
    failure: watch::Receiver<Option<Error>>,
    halt: HaltGuard,
}

impl<C: State> Delivery<C> {
    /// Locks or fences, then reads the state. `on_stored` is called, on another thread, for each state that has become
    /// durable.
    pub async fn open(
        connector: &Connector,
        settings: &SinkSettings,
        memory: &Memory<C>,
        on_stored: impl Fn(&C) + Send + Sync + 'static,
    ) -> Result<(Self, Option<Stored<C>>)> {
        let (connector, settings) = (connector.clone(), settings.clone());
        let (memory, noted) = (memory.clone(), memory.clone());
        let on_stored = move |update: &Update<C>| {
            noted.note(update);
            on_stored(&update.state);
        };
        Self::start(move |halt| Output::open(&connector, &settings, &memory, halt), on_stored).await
    }

    async fn start(
        open: impl FnOnce(&Halt) -> Result<(Output, Option<Stored<C>>)> + Send + 'static,
        on_stored: impl Fn(&Update<C>) + Send + Sync + 'static,
    ) -> Result<(Self, Option<Stored<C>>)> {
        let (orders, inbox) = mpsc::channel();
        let (used, spares) = mpsc::sync_channel(SPARE_BUFFERS);
        let (report, failure) = watch::channel(None);
        let (opened, opening) = oneshot::channel();
        let halt = Halt::default();
        let delivery =
            Self { orders, room: Arc::new(Semaphore::new(QUEUE_BYTES)), spares, failure, halt: halt.on_drop() };
        let sink_worker = SinkWorker { inbox, used, report, halt, on_stored: Box::new(on_stored) };
        // A sink may have connections on the runtime.
        let (runtime, span) = (tokio::runtime::Handle::current(), tracing::Span::current());
        std::thread::spawn(move || {
            let _entered = (runtime.enter(), span.enter());
            sink_worker.run(open, opened);
        });
        match opening.await {
            Ok(stored) => Ok((delivery, stored)),
            Err(_) => Err(delivery.failed().await),
        }
    }

    /// An empty buffer, with the memory of an earlier batch where one is free.
    pub fn buffer(&mut self) -> Records {
        self.spares.try_recv().unwrap_or_default()
    }

    /// Queues the records, and the state that holds after them unless it is unchanged. Waits while the queue is full.
    /// If it is cancelled, nothing was queued.
    pub async fn send(&mut self, records: Records, checkpoint: Option<Checkpoint<C>>) -> Result<()> {
        let changes = checkpoint.iter().flat_map(|checkpoint| &checkpoint.attachments);
        let attached: usize = changes.filter_map(|change| change.content.as_ref()).map(|content| content.len()).sum();
        let size = (records.size() + attached + BATCH_OVERHEAD).min(QUEUE_BYTES) as u32;
        let room = tokio::select! {
            biased;
            error = self.failed() => return Err(error),
            Ok(room) = self.room.clone().acquire_many_owned(size) => room,
        };
        self.order(Order::Write { records, checkpoint, room }).await
    }

    /// Waits until all that was sent is durable and its state is stored.
    pub async fn flush(&mut self) -> Result<()> {
        self.ask(Order::Flush).await
    }

    /// Tells the sink, after a flush, that the run is over; `is_complete` unless it was stopped.
    pub async fn end(&mut self, is_complete: bool) -> Result<()> {
        self.ask(|done| Order::End { is_complete, done }).await
    }

    async fn ask(&mut self, order: impl FnOnce(oneshot::Sender<()>) -> Order<C>) -> Result<()> {
        let (done, answer) = oneshot::channel();
        self.order(order(done)).await?;
        tokio::select! {
            biased;
            Ok(()) = answer => Ok(()),
            error = self.failed() => Err(error),
        }
    }

    async fn order(&mut self, order: Order<C>) -> Result<()> {
        match self.orders.send(order) {
            Ok(()) => Ok(()),
            Err(_) => Err(self.failed().await),
        }
    }

    /// Resolves when the sink or the store has failed.
    pub fn failed(&self) -> impl Future<Output = Error> + Send + use<C> {
        let mut failure = self.failure.clone();
        async move {
            let error = failure.wait_for(Option::is_some).await.ok().and_then(|error| error.clone());
            error.unwrap_or_else(|| Error::fatal("the sink's thread ended unexpectedly", "Report the messages above"))
        }
    }

    /// Gives up whatever was not flushed, and releases the state for the next instance.
    pub async fn close(self) {
        let Self { orders, mut failure, halt, .. } = self;
        drop((halt, orders));
        let _ = tokio::time::timeout(CLOSE_TIMEOUT, failure.wait_for(|_| false)).await;
    }
}
