//! A task that asks the server what the log does not say: which transactions have become visible, and on which
//! timeline a standby is.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use crate::client::postgres::{Replication, Session, column};
use crate::model::Result;
use crate::source::postgres::Database;
use crate::source::postgres::position::View;

const OBSERVE: &str =
    "SELECT pg_catalog.pg_current_snapshot()::text AS view, pg_catalog.pg_is_in_recovery() AS standby,
    (SELECT catalog_xmin::text::int8 FROM pg_catalog.pg_replication_slots WHERE slot_name = $1::text::name) AS xmin";

#[derive(Clone, Debug)]
pub struct Observation {
    pub view: Arc<View>,
    pub xmin: Option<u64>,
    pub timeline: u32,
    pub standby: bool,
}

pub async fn observe(database: &Database, session: &Session, timeline: u32) -> Result<Observation> {
    let slot = &database.settings.slot;
    let row = session.query_one(OBSERVE, &[&slot.report_xmin.then_some(&slot.name)]).await?;
    Ok(Observation {
        view: Arc::new(column::<&str>(&row, "view")?.parse()?),
        xmin: column::<Option<i64>>(&row, "xmin")?.map(|xmin| xmin as u64),
        timeline,
        standby: column(&row, "standby")?,
    })
}

pub struct CatalogPoller {
    pub observations: watch::Receiver<Result<Observation>>,
    wanted: Arc<Notify>,
    _task: JoinSet<()>,
}

impl CatalogPoller {
    pub fn start(database: Arc<Database>, session: Arc<Session>, first: Observation, interval: Duration) -> Self {
        let (sender, observations) = watch::channel(Ok(first.clone()));
        let (mut task, wanted) = (JoinSet::new(), Arc::new(Notify::new()));
        let mut rounds = Rounds { database, session, wanted: wanted.clone(), last: first };
        task.spawn(async move {
            let Err(error) = rounds.run(interval, &sender).await;
            sender.send_replace(Err(error)).ok();
        });
        Self { observations, wanted, _task: task }
    }

    pub fn want_view(&self) {
        self.wanted.notify_one();
    }
}

struct Rounds {
    database: Arc<Database>,
    session: Arc<Session>,
    wanted: Arc<Notify>,
    last: Observation,
}

impl Rounds {
    async fn run(
        &mut self,
        interval: Duration,
        sender: &watch::Sender<Result<Observation>>,
    ) -> Result<std::convert::Infallible> {
        let mut next_round = Instant::now() + interval;
        loop {
            tokio::select! {
                () = self.wanted.notified() => {}
                () = sleep_until(next_round) => {
                    self.follow_timeline().await;
                    next_round = Instant::now() + interval;
                }
            }
            let standby = self.last.standby;
            self.last = observe(&self.database, &self.session, self.last.timeline).await?;
            if standby && !self.last.standby {
                self.last.standby = true;
                self.last.standby = !self.follow_timeline().await;
            }
            sender.send_replace(Ok(self.last.clone())).ok();
        }
    }

    /// A standby's stream goes on across a promotion without a word. Says whether the timeline could be read.
    async fn follow_timeline(&mut self) -> bool {
        if !self.last.standby {
            return true;
        }
        let Ok(mut connection) = Replication::connect(&self.database.settings, "rowtide").await else { return false };
        let identity = connection.identify().await;
        connection.close().await;
        identity.map(|identity| self.last.timeline = identity.timeline).is_ok()
    }
}
