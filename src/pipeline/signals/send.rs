//! Sends a signal by a channel that the config has enabled.

use std::fs::File;
use std::io::Write;

use serde_json::json;

use super::file::unusable;
use crate::config::Config;
use crate::model::{Error, Result};
use crate::sink::kafka::SignalTopic;
use crate::snapshot::Request;
use crate::source::{Reader, Source};

pub async fn send<S: Source>(config: &Config, source: &S, request: &Request) -> Result<String> {
    let channels = &config.pipeline.signals;
    let (topic, file) = (config.sink.signal_topic.as_ref(), channels.file.as_ref());
    let table = channels.table.as_ref().filter(|_| !channels.read_only || (topic.is_none() && file.is_none()));
    let id = uuid::Uuid::new_v4().to_string();
    let (kind, data) = request.spell();
    let message = json!({"id": id, "type": kind, "data": data}).to_string();
    let channel = match (table, topic, file) {
        (Some(table), ..) => {
            check_tables(source, request).await?;
            source.reader().await?.insert_signal(table, &id, kind, &data.to_string()).await?;
            format!("the table {table}")
        }
        (None, Some(topic), _) => {
            check_tables(source, request).await?;
            SignalTopic::publish(topic, config.connector.topic_prefix.as_bytes(), message.as_bytes()).await?;
            "the signal topic".into()
        }
        (None, None, Some(path)) => {
            check_tables(source, request).await?;
            let file = File::options().create(true).append(true).open(path);
            let written = file.and_then(|mut file| file.write_all(format!("{message}\n").as_bytes()));
            written.map_err(|error| unusable(path, &error))?;
            format!("the file {}", path.display())
        }
        (None, None, None) => {
            return Err(Error::fatal(
                "the config has no channel for signals",
                "Set signal.data.collection to a signal table, or signal.enabled.channels to kafka or file, and restart the connector",
            ));
        }
    };
    Ok(format!("sent {kind} {id} to {channel}"))
}

async fn check_tables<S: Source>(source: &S, request: &Request) -> Result<()> {
    if !matches!(request, Request::Snapshot { .. }) {
        return Ok(());
    }
    let unknown = request.unknown_tables(&source.reader().await?.tables().await?);
    if unknown.is_empty() {
        return Ok(());
    }
    Err(Error::fatal(
        format!("no captured table matches {}", unknown.join(", ")),
        "Write each as schema.table (MySQL: database.table), and check the config's include lists",
    ))
}
