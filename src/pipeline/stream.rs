//! Follows the log, and weaves signals, snapshot chunks and heartbeats into it.
//!
//! One task does it all, a batch at a time, so the order in which things are encoded is the order that the sink gets.

use std::time::Duration;

use tracing::{info, warn};

use super::Until;
use super::dispatcher::{Dispatcher, now};
use super::flow::{Break, Flow};
use super::heartbeat::Heartbeat;
use super::newcomers::Newcomers;
use super::reselect::Reselector;
use super::runner::Run;
use super::signals::{self, Channels};
use crate::model::{Batch, Error, Event, Position};
use crate::monitor::Phase;
use crate::snapshot::{Backfill, ChunkReader};
use crate::source::{Log, MarkOf, Reader, Source};

/// A commit's time is taken a moment before it is logged, and on another clock than ours.
const CLOCK_MARGIN: Duration = Duration::from_secs(1);

/// Where `--until` ends the run.
pub struct End<S: Source> {
    time: Option<i64>,
    pub mark: Option<MarkOf<S>>,
}

impl<S: Source> End<S> {
    pub fn of(until: Option<Until>) -> Self {
        let time = if let Some(Until::Time(time)) = until { Some(time) } else { None };
        Self { time, mark: None }
    }

    /// Resolves once the time has come and no mark is known for it, which an idle server's log needs to end at.
    fn wants_mark(&self) -> impl Future<Output = ()> + use<S> {
        let time = self.time.filter(|_| self.mark.is_none());
        async move {
            let Some(time) = time else { return std::future::pending().await };
            let left = Duration::from_micros(time.saturating_sub(now() / 1000).try_into().unwrap_or(0));
            let past = Duration::from_micros((now() / 1000).saturating_sub(time).try_into().unwrap_or(0));
            tokio::time::sleep(left + CLOCK_MARGIN.saturating_sub(past)).await;
        }
    }
}

pub enum Goal<'a, S: Source> {
    /// The point of a frozen snapshot.
    Mark(&'a MarkOf<S>),
    End,
}

pub struct Stream<S: Source> {
    log: S::Log,
    batch: Batch,
    backfill: Backfill<S::Position>,
    chunks: ChunkReader<S>,
    newcomers: Newcomers<S>,
    channels: Channels,
    heartbeat: Heartbeat<S>,
    reselector: Option<Reselector<S>>,
}

impl<S: Source> Stream<S> {
    pub async fn open(run: &mut Run<S>, dispatcher: &mut Dispatcher<S::Position>) -> Flow<Self> {
        let (config, source) = (&run.config, &run.source);
        let position =
            dispatcher.position().cloned().ok_or_else(|| Error::fatal("no position to stream from", "Report this"))?;
        let attachments = run.stop.unless(source.record_streamed_tables(dispatcher.attachments())).await?;
        if !attachments.is_empty() {
            dispatcher.advance(&mut Batch { attachments, ..Batch::default() }, position.clone())?;
            dispatcher.send().await?;
            dispatcher.flush().await?;
        }
        let following = source.follow(&position, dispatcher.attachments(), dispatcher.checkpointed());
        let mut log = run.stop.unless(following).await?;
        if let Some(time) = run.end.time {
            log.end_at(time);
        }
        info!("streaming from {position}");
        let newcomers = run.stop.clone().unless(Newcomers::watch(run, dispatcher.attachments())).await?;
        let window = &config.snapshot.window;
        // With a window's serial number this makes a UUID, which is what signal tables have room for.
        let ids = uuid::Uuid::new_v4().to_string()[..24].to_owned();
        let offsets = dispatcher.signal_offsets.clone();
        let reselector = Reselector::new(config, source.clone());
        Ok(Self {
            log,
            batch: reselector.as_ref().map(Reselector::batch).unwrap_or_default(),
            backfill: Backfill::new(window.clone(), config.connector.selection.clone(), ids),
            chunks: ChunkReader::new(source.clone(), window.watermarks.clone()),
            newcomers,
            channels: run.stop.unless(Channels::open(config, &offsets)).await?,
            heartbeat: Heartbeat::new(&config.pipeline, source.clone()),
            reselector,
        })
    }

    /// Streams until the goal is met or a blocking snapshot is asked for; true at the run's end.
    pub async fn follow(
        &mut self,
        run: &mut Run<S>,
        dispatcher: &mut Dispatcher<S::Position>,
        goal: Goal<'_, S>,
    ) -> Flow<bool> {
        let point = if let Goal::Mark(mark) = goal { Some(mark) } else { None };
        run.lag_monitor.monitor.enter(Phase::Streaming);
        self.backfill.rewind();
        let mut may_await_another = true;
        loop {
            let position = self.log.position();
            // A point in time that is held open may be older than a newcomer.
            if point.is_none() {
                may_await_another |= self.newcomers.take(dispatcher, &position, &run.config.snapshot)?;
                may_await_another |= self.weave(dispatcher, &position).await?;
            }
            dispatcher.send().await?;

            let progress = &dispatcher.snapshot_queue.progress;
            let owes_rows = progress.has_work() || (point.is_none() && !self.newcomers.is_settled());
            let end = run.end.mark.as_ref().filter(|_| !owes_rows);
            let is_at = |mark| position.has_reached(mark) && position.is_between_transactions();
            if self.log.has_ended() && owes_rows {
                warn!("a snapshot is unfinished at the time given to --until; the next start resumes it");
            }
            if self.log.has_ended() || end.is_some_and(is_at) {
                self.newcomers.verdict()?;
                return Ok(true);
            }
            if point.map_or(!progress.frozen.is_empty(), is_at) {
                return Ok(false);
            }
            let limit = point.or(self.backfill.awaited()).or(self.newcomers.awaited()).or(end).cloned();
            if let Some(mark) = limit.as_ref().filter(|_| std::mem::take(&mut may_await_another)) {
                self.log.expect(mark);
            }

            tokio::select! {
                ready = self.log.wait() => {
                    ready?;
                    may_await_another |= self.read(run, dispatcher, limit.as_ref()).await?;
                }
                reply = self.chunks.reply() => {
                    self.backfill.receive(&mut dispatcher.snapshot_queue, reply)?;
                    may_await_another = true;
                }
                heard = self.newcomers.listen() => {
                    heard?;
                    may_await_another = true;
                }
                mail = self.channels.next() => {
                    let mail = mail?;
                    let captured = signals::captured_tables(run, &mail.signals).await?;
                    signals::apply(&mail.signals, &captured, &run.config, &mut dispatcher.snapshot_queue, &mut self.backfill);
                    mail.acknowledge(dispatcher).await?;
                    may_await_another = true;
                }
                () = self.heartbeat.due() => dispatcher.heartbeat()?,
                () = run.end.wants_mark() => {
                    let reading = async { run.source.reader().await?.end_of_log().await };
                    run.end.mark = Some(run.stop.unless(reading).await?);
                    self.newcomers = run.stop.clone().unless(Newcomers::watch(run, dispatcher.attachments())).await?;
                    may_await_another = true;
                }
                fault = dispatcher.failure() => return Err(fault.into()),
                () = run.stop.asked() => return Err(Break::Stopped),
            }
        }
    }

    /// Takes one batch; true if it changed what the stream waits for.
    async fn read(
        &mut self,
        run: &mut Run<S>,
        dispatcher: &mut Dispatcher<S::Position>,
        limit: Option<&MarkOf<S>>,
    ) -> Flow<bool> {
        self.batch.clear();
        self.log.read(&mut self.batch, limit).await?;
        let position = self.log.position();
        // All that can fail for a passing reason comes before the state changes, so that the batch can be read again.
        let signals = signals::in_batch(&self.batch, &run.config);
        let captured = signals::captured_tables(run, &signals).await?;
        if let Some(reselector) = &mut self.reselector {
            run.stop.unless(reselector.complete(&mut self.batch, &position)).await?;
        }
        self.backfill.observe(&mut dispatcher.snapshot_queue, &self.batch);
        signals::apply(&signals, &captured, &run.config, &mut dispatcher.snapshot_queue, &mut self.backfill);
        dispatcher.advance(&mut self.batch, position)?;
        // A chunk's pieces go out with no checkpoint, and under exactly-once no change may be committed among them.
        dispatcher.send().await?;
        Ok(!signals.is_empty())
    }

    /// Publishes the chunks whose windows have closed, and keeps the reader busy; true if one has closed.
    async fn weave(&mut self, dispatcher: &mut Dispatcher<S::Position>, position: &S::Position) -> Flow<bool> {
        let mut has_closed = false;
        loop {
            let emissions =
                self.backfill.close(&mut dispatcher.snapshot_queue, position, |table| self.log.table(table));
            if let Some(order) = self.backfill.order(&mut dispatcher.snapshot_queue, position) {
                self.chunks.start(order);
            } else if !dispatcher.snapshot_queue.progress.has_work() {
                self.chunks.hang_up();
            }
            let Some(emissions) = emissions else { return Ok(has_closed) };
            let origin = self.log.origin();
            dispatcher.emit(&emissions, &origin).await?;
            has_closed = true;
        }
    }

    /// Whether it has had no event since it was opened, or only the log's origin.
    pub fn is_idle(&self) -> bool {
        self.batch.events.iter().all(|event| matches!(event, Event::SourceInfo(_)))
    }

    pub async fn close(self) {
        self.log.close().await;
    }
}
