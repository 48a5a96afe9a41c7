//! A task that asks the server what the log does not say: which transactions have become visible, and on which
//! timeline a standby is.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use crate::client::postgres::{Replication, Session, column};
use crate::model::Result;
use crate::source::postgres::database::Database;
use crate::source::postgres::wal::Observation;

const OBSERVE: &str =
    "SELECT pg_catalog.pg_current_snapshot()::text AS view, pg_catalog.pg_is_in_recovery() AS standby,
    (SELECT catalog_xmin::text::int8 FROM pg_catalog.pg_replication_slots WHERE slot_name = $1::text::name) AS xmin";

/// Also says whether the server is a standby.
pub async fn observe(database: &Database, session: &Session, timeline: u32) -> Result<(Observation, bool)> {
    let slot = &database.settings.slot;
    let row = session.query_one(OBSERVE, &[&slot.report_xmin.then_some(&slot.name)]).await?;
    let view = Arc::new(column::<&str>(&row, "view")?.parse()?);
    let xmin = column::<Option<i64>>(&row, "xmin")?.map(|xmin| xmin as u64);
    Ok((Observation { view, xmin, timeline }, column(&row, "standby")?))
}

pub struct CatalogPoller {
    pub observations: watch::Receiver<Result<Observation>>,
    wake: Arc<Notify>,
    _task: JoinSet<()>,
}

impl CatalogPoller {
    pub fn start(
        database: Arc<Database>,
        session: Arc<Session>,
        first: Observation,
        is_standby: bool,
        interval: Duration,
    ) -> Self {
        let wake = Arc::new(Notify::new());
        let mut polling = PollTask {
            database,
            session,
            wake: wake.clone(),
            timeline: first.timeline,
            timeline_may_change: is_standby,
        };
        let (sender, observations) = watch::channel(Ok(first));
        let mut task = JoinSet::new();
        task.spawn(async move {
            let Err(error) = polling.run(interval, &sender).await;
            sender.send_replace(Err(error)).ok();
        });
        Self { observations, wake, _task: task }
    }

    pub fn poll_now(&self) {
        self.wake.notify_one();
    }
}

struct PollTask {
    database: Arc<Database>,
    session: Arc<Session>,
    wake: Arc<Notify>,
    timeline: u32,
    /// The server is a standby, or its timeline has not been read since its promotion.
    timeline_may_change: bool,
}

impl PollTask {
    async fn run(&mut self, interval: Duration, sender: &watch::Sender<Result<Observation>>) -> Result<Infallible> {
        let mut next_poll = Instant::now() + interval;
        loop {
            tokio::select! {
                () = self.wake.notified() => {}
                () = sleep_until(next_poll) => {
                    if self.timeline_may_change {
                        self.read_timeline().await;
                    }
                    next_poll = Instant::now() + interval;
                }
            }
            let (observation, is_standby) = observe(&self.database, &self.session, self.timeline).await?;
            self.timeline_may_change = is_standby || (self.timeline_may_change && !self.read_timeline().await);
            sender.send_replace(Ok(Observation { timeline: self.timeline, ..observation })).ok();
        }
    }

    /// A standby's stream goes on across a promotion, and does not tell of it. Says whether the timeline could be read.
    async fn read_timeline(&mut self) -> bool {
        let Ok(mut connection) = Replication::connect(&self.database.settings, "rowtide").await else { return false };
        let identity = connection.identify().await;
        connection.close().await;
        identity.map(|identity| self.timeline = identity.timeline).is_ok()
    }
}
