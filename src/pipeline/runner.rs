//! A connector's life: what it does at a start, after a failure and at its end.

use std::sync::Arc;
use std::time::Duration;

use tracing::{info, warn};

use super::Until;
use super::delivery::Memory;
use super::dispatcher::{Dispatcher, State};
use super::flow::{Break, Flow, Retries, Stop};
use super::frozen;
use super::lag_monitor::LagMonitor;
use super::prerequisites::{self, Past};
use super::stream::{End, Goal, Stream};
use crate::config::Config;
use crate::config::snapshot::When;
use crate::model::{Error, ErrorKind, Position, Result};
use crate::monitor::Monitor;
use crate::source::{Reader, SnapshotPoint, Source};

/// How long an ending run waits for its sink. Kubernetes kills a process 30 s after asking it to stop.
const GRACE: Duration = Duration::from_secs(20);

/// What lasts for the whole run.
pub struct Run<S: Source> {
    pub config: Arc<Config>,
    pub source: Arc<S>,
    pub stop: Stop,
    pub end: End<S>,
    pub lag_monitor: LagMonitor<S::Position>,
    memory: Memory<State<S::Position>>,
    until: Option<Until>,
    /// Whether what the snapshot mode asks for at a start has been done and stored.
    has_begun: bool,
}

pub async fn run<S: Source>(
    config: Arc<Config>,
    source: S,
    until: Option<Until>,
    stop: Stop,
    monitor: Monitor,
) -> Result<()> {
    let (source, mut deadline) = (Arc::new(source), stop.clone());
    let lag_monitor = LagMonitor::new(monitor.clone());
    let _watching = lag_monitor.start(&config, &source);
    let mut run = Run {
        config,
        source: source.clone(),
        stop,
        end: End::of(until),
        lag_monitor,
        memory: Memory::default(),
        until,
        has_begun: false,
    };
    let grace_is_over = async {
        deadline.asked().await;
        tokio::time::sleep(GRACE).await;
    };
    let outcome = tokio::select! {
        outcome = run.deliver() => outcome,
        () = grace_is_over => {
            warn!("the sink has not taken the last records; the next start reads them again");
            Ok(())
        }
    };
    let closed = source.close().await;
    match outcome {
        Err(Break::Fault(fault)) => {
            monitor.fail(&fault);
            Err(fault)
        }
        Ok(()) | Err(Break::Stopped) => closed,
    }
}

impl<S: Source> Run<S> {
    /// Goes on from the stored state, and again from there if the sink loses what it was sent.
    async fn deliver(&mut self) -> Flow {
        let mut retries = Retries::new(&self.config.pipeline, &self.lag_monitor.monitor);
        loop {
            let outcome = match self.stop.unless(Dispatcher::open(&self.config, &self.lag_monitor, &self.memory)).await
            {
                Ok(dispatcher) => {
                    let checkpointed = dispatcher.checkpointed();
                    let found = checkpointed.borrow().clone();
                    let outcome = self.feed(dispatcher).await;
                    if *checkpointed.borrow() != found {
                        retries.reset();
                    }
                    outcome
                }
                Err(Break::Stopped) => {
                    self.restore_state().await?;
                    Err(Break::Stopped)
                }
                Err(reason) => Err(reason),
            };
            match outcome {
                Err(Break::Fault(fault)) => {
                    if fault.kind != ErrorKind::Fenced {
                        self.restore_state().await?;
                    }
                    // A stop is met again at the next opening.
                    if let Err(Break::Fault(fault)) = retries.pause(fault, &mut self.stop).await {
                        return Err(fault.into());
                    }
                }
                ended => return ended,
            }
        }
    }

    /// Stores the state again if its topic was deleted. A stop waits for that, since the position is nowhere else.
    async fn restore_state(&mut self) -> Result<()> {
        if !self.memory.is_only_copy(&self.config.sink).await {
            return Ok(());
        }
        match Dispatcher::open(&self.config, &self.lag_monitor, &self.memory).await {
            Ok(dispatcher) => dispatcher.close().await,
            Err(fault) if fault.kind == ErrorKind::Fatal => {
                let position = self.memory.state().and_then(|state| state.position);
                let position = position.map_or("its start".into(), |position| position.to_string());
                return Err(Error::fatal(
                    format!(
                        "the state topic was deleted when the last checkpoint was at {position}, and {}",
                        fault.cause
                    ),
                    format!(
                        "{}. The next start is a first one; after its snapshot, `rowtide verify --repair` deletes the \
                         rows that went meanwhile",
                        fault.remedy
                    ),
                ));
            }
            Err(fault) if fault.is_transient() => {}
            Err(fault) => return Err(fault),
        }
        Ok(())
    }

    async fn feed(&mut self, mut dispatcher: Dispatcher<S::Position>) -> Flow {
        let mut stream = None;
        let mut outcome = self.persist(&mut dispatcher, &mut stream).await;
        if !dispatcher.has_failed() {
            match outcome {
                Err(Break::Fault(_)) => drop(tokio::time::timeout(GRACE, dispatcher.break_off()).await),
                Ok(()) | Err(Break::Stopped) => outcome = dispatcher.end(outcome.is_ok()).await.map_err(Break::from),
            }
        }
        if let Some(stream) = stream {
            stream.close().await;
        }
        dispatcher.close().await;
        outcome
    }

    /// Connects to the database, and again from the position in memory if the connection fails.
    async fn persist(&mut self, dispatcher: &mut Dispatcher<S::Position>, stream: &mut Option<Stream<S>>) -> Flow {
        let mut retries = Retries::new(&self.config.pipeline, &self.lag_monitor.monitor);
        loop {
            let before = dispatcher.position().cloned();
            let fault = match self.connect(dispatcher, stream).await {
                Err(Break::Fault(fault)) if !dispatcher.has_failed() => fault,
                ended => return ended,
            };
            if dispatcher.position() != before.as_ref() {
                retries.reset();
            } else if stream.as_ref().is_some_and(Stream::is_idle) {
                retries.note_recovery();
            }
            match fault.kind {
                ErrorKind::PositionLost if self.config.snapshot.mode.starts_over && dispatcher.position().is_some() => {
                    warn!("{}. Taking a new snapshot, which cannot show the rows deleted meanwhile", fault.cause);
                    *stream = None;
                    dispatcher.restart_at(None, Default::default());
                }
                // A config that has never worked is more likely wrong than its server is down.
                ErrorKind::Transient if dispatcher.is_new() => {
                    return Err(Error::fatal(fault.cause, fault.remedy).into());
                }
                ErrorKind::Transient => {
                    *stream = None;
                    retries.pause(fault, &mut self.stop).await?;
                }
                ErrorKind::Fatal | ErrorKind::PositionLost | ErrorKind::Fenced => return Err(fault.into()),
            }
        }
    }

    async fn connect(&mut self, dispatcher: &mut Dispatcher<S::Position>, stream: &mut Option<Stream<S>>) -> Flow {
        let config = self.config.clone();
        let mut frozen = self.start(dispatcher).await?;
        let mut retries = Retries::new(&config.pipeline, &self.lag_monitor.monitor);
        loop {
            if frozen.is_none() && !dispatcher.snapshot_queue.progress.frozen.is_empty() {
                match self.stop.unless(self.source.open_point(config.snapshot.readers)).await {
                    Err(Break::Fault(fault)) if fault.kind == ErrorKind::Fatal => {
                        dispatcher.snapshot_queue.fail_frozen(&fault)?
                    }
                    point => frozen = Some(point?),
                }
            }
            let Some(point) = frozen.take() else {
                if !config.snapshot.mode.streams || self.follow(dispatcher, stream, Goal::End).await? {
                    return Ok(());
                }
                continue;
            };
            let is_behind = dispatcher.position().is_some_and(|position| !position.has_reached(&point.mark));
            if is_behind
                && config.snapshot.mode.streams
                && self.follow(dispatcher, stream, Goal::Mark(&point.mark)).await?
            {
                return Ok(());
            }
            frozen::read(self, dispatcher, point).await?;
            if !dispatcher.snapshot_queue.progress.frozen.is_empty() {
                let fault = Error::transient("a snapshot is unfinished", "The rest is read at a new point in time");
                retries.pause(fault, &mut self.stop).await?;
                continue;
            }
            retries.reset();
            if stream.is_none() && config.snapshot.mode.streams {
                self.stop.sleep(config.pipeline.streaming_delay).await?;
            }
        }
    }

    /// Streams until the goal is met or a blocking snapshot is asked for; true at the run's end.
    async fn follow(
        &mut self,
        dispatcher: &mut Dispatcher<S::Position>,
        stream: &mut Option<Stream<S>>,
        goal: Goal<'_, S>,
    ) -> Flow<bool> {
        let stream = match stream {
            Some(stream) => stream,
            None => stream.insert(Stream::open(self, dispatcher).await?),
        };
        stream.follow(self, dispatcher, goal).await
    }

    /// Goes back to `--from`, and sees to it that an undo has both its ends.
    async fn begin_range(&mut self, dispatcher: &mut Dispatcher<S::Position>) -> Flow {
        if let Some(since) = self.config.pipeline.since.as_ref().filter(|_| dispatcher.position().is_none()) {
            let until = if let Some(Until::Time(time)) = self.until { Some(time) } else { None };
            let (position, attachments) = self.stop.unless(self.source.rewind(since, until)).await?;
            dispatcher.restart_at(Some(position), attachments);
        }
        let (cause, remedy) = match (dispatcher.position(), self.until) {
            _ if !self.config.sink.is_undo() => return Ok(()),
            (_, None) => ("the range to undo has no end", "Add --until caught-up, or --until TIME"),
            (None, _) => ("the range to undo has no start", "Add --from, or set state.dir to a connector's state"),
            _ if dispatcher.snapshot_queue.progress.has_work() => {
                ("the state has a snapshot to finish", "Run without sql.undo first")
            }
            _ => return Ok(()),
        };
        Err(Error::fatal(cause, remedy).into())
    }

    /// Refuses what `check` would. The sink's outages are left to the delivery, which waits for them.
    async fn require_prerequisites(&mut self, dispatcher: &mut Dispatcher<S::Position>) -> Flow {
        // The position in memory is not the stored one after `--from`, or once that has turned out lost.
        let mut state = dispatcher.state().cloned();
        if state.is_some() || dispatcher.position().is_some() {
            state.get_or_insert_default().position = dispatcher.position().cloned();
        }
        let (past, config, source) = (Past::of(state), &self.config, &*self.source);
        let review = self.stop.unless(async { Ok(prerequisites::review(config, source, &past, true).await) }).await?;
        if let Some(fault) = review.transient.as_ref().or(review.lost.as_ref()) {
            return Err(fault.clone().into());
        }
        review.warnings.iter().for_each(|warning| warn!("{warning}"));
        Ok(review.ensure_ready(&config.connector.name)?)
    }

    /// Checks the server and does what the snapshot mode says. Gives the point of a snapshot that it has planned.
    async fn start(&mut self, dispatcher: &mut Dispatcher<S::Position>) -> Flow<Option<SnapshotPoint<S>>> {
        let (config, source) = (self.config.clone(), self.source.clone());
        let mode = config.snapshot.mode;
        self.begin_range(dispatcher).await?;
        let position = dispatcher.position().cloned();
        if self.has_begun {
            self.stop.unless(source.inspect(position.as_ref().filter(|_| mode.streams))).await?;
        } else {
            self.require_prerequisites(dispatcher).await?;
        }
        if self.until == Some(Until::CaughtUp) && self.end.mark.is_none() && mode.streams {
            self.end.mark = Some(self.stop.unless(async { source.reader().await?.end_of_log().await }).await?);
        }

        let is_first = position.is_none();
        let wants_rows = match mode.rows {
            When::Never => is_first && self.has_begun,
            When::FirstStart => is_first,
            When::EveryStart => is_first || !self.has_begun,
        };
        let readers = if wants_rows { config.snapshot.readers } else { 0 };
        self.stop.sleep(if wants_rows { config.snapshot.delay } else { Duration::ZERO }).await?;
        let frozen = match position {
            None if mode.recovers_catalog => {
                let cause = "snapshot.mode=recovery needs a stored position, and there is none";
                return Err(Error::fatal(cause, "Use snapshot.mode=initial or no_data for a first start").into());
            }
            None => {
                // This claims the slot before it is made, in case the run dies in between.
                dispatcher.send().await?;
                dispatcher.flush().await?;
                let start = self.stop.unless(source.begin(readers)).await?;
                dispatcher.restart_at(Some(start.position), start.attachments);
                Some(start.point)
            }
            Some(_) if wants_rows => Some(self.stop.unless(source.open_point(readers)).await?),
            Some(position) if mode.recovers_catalog && !self.has_begun => {
                let attachments = self.stop.unless(source.recover(&position)).await?;
                dispatcher.restart_at(Some(position), attachments);
                None
            }
            Some(_) => None,
        };
        if mode.streams {
            frozen::thaw(dispatcher);
        }
        match &frozen {
            Some(frozen) if wants_rows => {
                info!("taking a snapshot of {} tables", frozen.tables.len());
                dispatcher.snapshot_queue.plan_initial(&frozen.tables, &config.snapshot);
            }
            _ if !self.has_begun && !dispatcher.snapshot_queue.progress.has_work() => {
                dispatcher.snapshot_queue.skip_initial()
            }
            _ => {}
        }
        if let Some(frozen) = &frozen {
            dispatcher.declare(&frozen.tables, &frozen.origin)?;
            dispatcher.emit_schema(&frozen.schema_changes, &frozen.origin)?;
        }
        dispatcher.keys = Some(config.sink.keys.format.clone());
        dispatcher.send().await?;
        if frozen.is_some() {
            dispatcher.flush().await?;
        }
        self.has_begun = true;
        Ok(frozen.filter(|_| wants_rows))
    }
}
