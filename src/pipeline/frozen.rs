//! Publishes a snapshot of one point in time, while the stream waits at that point.

use std::time::Duration;

use futures_util::FutureExt;
use tracing::{info, warn};

use super::dispatcher::Dispatcher;
use super::flow::{Break, Flow};
use super::runner::Run;
use crate::model::{Position, Result};
use crate::monitor::Phase;
use crate::snapshot::{AWAITS_VISIBILITY, ConsistentSnapshot};
use crate::source::{Reader, SnapshotPoint, Source};

/// How long a stop waits for the ranges that are being read, so that the next start repeats none of their rows.
const LAST_RANGES: Duration = Duration::from_secs(10);
const BETWEEN_LOOKS: Duration = Duration::from_millis(100);

pub async fn read<S: Source>(
    run: &mut Run<S>,
    dispatcher: &mut Dispatcher<S::Position>,
    point: SnapshotPoint<S>,
) -> Flow {
    let SnapshotPoint { origin, tables, mut readers, .. } = point;
    run.lag_monitor.monitor.enter(Phase::Snapshot);
    let streams = run.config.snapshot.mode.streams;
    if readers.is_empty() {
        // No point could be held. Rows read later than the stream's position are set right as the stream replays.
        if streams {
            info!("the server grants no lock, so tables with a key are read through watermark windows");
            dispatcher.snapshot_queue.progress.thaw();
            for task in dispatcher.snapshot_queue.progress.frozen.tasks() {
                warn!(
                    "{} is read at no fixed point; its consumers may see rows twice that are written now",
                    task.table
                );
            }
        }
        if !dispatcher.snapshot_queue.progress.frozen.is_empty() {
            let streamed = dispatcher.position().filter(|_| streams);
            readers.push(run.stop.unless(reader_that_sees(&*run.source, streamed)).await?);
        }
    }
    let mut pass = ConsistentSnapshot::new(run.source.clone(), &mut dispatcher.snapshot_queue, tables, readers);
    let mut stop = run.stop.clone();
    let mut too_late = std::pin::pin!(async {
        stop.asked().await;
        tokio::time::sleep(LAST_RANGES).await;
    });
    loop {
        if run.stop.is_asked() {
            pass.wind_down();
        }
        if !pass.deal(&mut dispatcher.snapshot_queue) {
            break;
        }
        let message = tokio::select! {
            message = pass.listen() => message,
            fault = dispatcher.failure() => return Err(fault.into()),
            () = &mut too_late => break,
        };
        let mut emissions = pass.receive(&mut dispatcher.snapshot_queue, message)?;
        // What else has been read meanwhile keeps the other encoders busy.
        for _ in 1..dispatcher.encoders() {
            let Some(message) = pass.listen().now_or_never() else { break };
            emissions.extend(pass.receive(&mut dispatcher.snapshot_queue, message)?);
        }
        dispatcher.emit(&emissions, &origin).await?;
        dispatcher.send().await?;
    }
    let emissions = pass.end(&mut dispatcher.snapshot_queue);
    dispatcher.emit(&emissions, &origin).await?;
    if streams && !run.stop.is_asked() {
        thaw(dispatcher);
    }
    dispatcher.send().await?;
    if run.stop.is_asked() { Err(Break::Stopped) } else { Ok(()) }
}

/// A read that missed a commit which has been streamed would undo it downstream.
async fn reader_that_sees<S: Source>(source: &S, streamed: Option<&S::Position>) -> Result<S::Reader> {
    let mut reader = source.reader().await?;
    let Some(streamed) = streamed else { return Ok(reader) };
    let mut looks = 0_u64;
    while !streamed.is_visible_in(&reader.view().await?) {
        looks += 1;
        if looks == 5 {
            warn!("the snapshot {AWAITS_VISIBILITY}");
        }
        tokio::time::sleep(BETWEEN_LOOKS).await;
    }
    Ok(reader)
}

/// Says what becomes of a snapshot whose point in time is gone, and arranges it.
pub fn thaw<P: Position>(dispatcher: &mut Dispatcher<P>) {
    let progress = &mut dispatcher.snapshot_queue.progress;
    if progress.frozen.is_empty() {
        return;
    }
    // A table that still waits in the checkpoint may have been begun after it.
    for task in progress.frozen.tasks().filter(|task| task.whole) {
        warn!(
            "{} cannot be read by key, so it is read whole at a new point; its consumers may see rows twice",
            task.table
        );
    }
    info!("resuming a snapshot with {} tables to go", progress.frozen.tasks().count());
    progress.thaw();
}
