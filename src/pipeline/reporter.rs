//! Tells people what snapshots do: the progress bar, the monitor and Debezium's notifications.

use tracing::info;

use super::publisher::Publisher;
use crate::checkpoint::State;
use crate::config::Config;
use crate::config::pipeline::NotificationChannels;
use crate::model::Result;
use crate::monitor::Monitor;
use crate::snapshot::{Activity, Notifier, Progress, ProgressMeter};

pub struct SnapshotReporter {
    notifier: Notifier,
    channels: NotificationChannels,
    meter: ProgressMeter,
    monitor: Monitor,
}

impl SnapshotReporter {
    pub fn new(config: &Config, monitor: &Monitor) -> Self {
        Self {
            notifier: Notifier::new(config),
            channels: config.pipeline.notifications.clone(),
            meter: ProgressMeter::default(),
            monitor: monitor.clone(),
        }
    }

    /// Reports the `activity` that has led to `progress`.
    pub fn report(
        &mut self,
        activity: Activity,
        progress: &Progress,
        publisher: &mut Publisher<impl State>,
    ) -> Result<()> {
        let Activity { reports, work } = activity;
        if work.rows > 0 || !reports.is_empty() {
            self.meter.count(work.rows, progress);
        }
        let NotificationChannels { topic, log } = &self.channels;
        for report in reports.iter().filter(|_| topic.is_some() || *log) {
            let notification = self.notifier.notification(report, progress);
            if *log {
                let data = notification.additional_data.iter().map(|(name, value)| format!("{name}={value}"));
                let data = data.collect::<Vec<_>>().join(", ");
                info!(
                    "notification {:?}: {} {}: {data}",
                    notification.id, notification.aggregate_type, notification.kind
                );
            }
            if let Some(topic) = topic {
                publisher.notification(topic, &notification)?;
            }
        }
        self.monitor.snapshot(work, progress.backlog(), || progress.estimated_rows_left());
        Ok(())
    }
}
