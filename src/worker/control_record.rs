//! The records of the control topic. Each is about one connector, and a later one with the same key replaces it.
//!
//! | key | value, beside `version` |
//! |---|---|
//! | `config/NAME` | `config`: the options as they were posted |
//! | `target/NAME` | `state`: `RUNNING`, `PAUSED` or `STOPPED` |
//! | `restart/NAME` | nothing; a new record asks for a new run |
//! | `status/NAME` | `state`, `worker_id`, `revision`, and `trace` after a failure |
//! | `topic/TOPIC/NAME` | nothing; the connector has written to that topic |
//!
//! A new field or kind of key that older workers can do without needs no new version.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::config::Values;
use crate::model::{Error, Result};

const VERSION: u64 = 1;

/// `None` and `false` are tombstones.
#[derive(Clone, Debug, PartialEq)]
pub enum ControlRecord {
    Config(Option<Values>),
    Target(Option<TargetState>),
    Restart(bool),
    Status(Option<ReportedStatus>),
    Topic(String, bool),
}

/// The state that the user has asked for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum TargetState {
    #[default]
    Running,
    Paused,
    Stopped,
}

/// The state that the connector's worker reports.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum ReportedState {
    Unassigned,
    Running,
    Paused,
    Stopped,
    Failed,
    Restarting,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReportedStatus {
    pub state: ReportedState,
    pub worker_id: String,
    /// The offset of the last config or restart that the worker had acted on.
    pub revision: i64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trace: Option<String>,
}

/// All records of a connector share a partition, and the worker that is assigned it runs the connector. Stored topics
/// depend on this function, so it can never change.
pub fn partition_of(name: &str, partitions: i32) -> i32 {
    (crc32fast::hash(name.as_bytes()) % partitions.unsigned_abs().max(1)) as i32
}

impl ControlRecord {
    pub fn encode(&self, name: &str) -> (String, Option<String>) {
        let (kind, value) = match self {
            Self::Config(config) => ("config".into(), config.as_ref().map(|config| json!({ "config": config }))),
            Self::Target(target) => ("target".into(), target.map(|target| json!({ "state": target }))),
            Self::Restart(is_set) => ("restart".into(), is_set.then(|| json!({}))),
            Self::Status(status) => ("status".into(), status.as_ref().map(|status| json!(status))),
            Self::Topic(topic, is_set) => (format!("topic/{topic}"), is_set.then(|| json!({}))),
        };
        let versioned = |mut value: Value| {
            value["version"] = VERSION.into();
            value.to_string()
        };
        (format!("{kind}/{name}"), value.map(versioned))
    }

    /// The connector's name and the record; `None` for one that no worker of this version wrote.
    pub fn decode(key: &[u8], value: Option<&[u8]>) -> Result<Option<(String, Self)>> {
        let Some((kind, name)) = str::from_utf8(key).ok().and_then(|key| key.split_once('/')) else { return Ok(None) };
        let Ok(value) = value.map(serde_json::from_slice::<Value>).transpose() else { return Ok(None) };
        match value.as_ref().map_or(Some(VERSION), |value| value["version"].as_u64()) {
            Some(VERSION) => Ok(Self::of(kind, name, value.as_ref())),
            Some(version) if version > VERSION => Err(Error::fatal(
                format!("the control topic has a record of format {version}, from a newer rowtide than this one"),
                "Run the release that wrote it, or a later one",
            )),
            _ => Ok(None),
        }
    }

    fn of(kind: &str, mut name: &str, value: Option<&Value>) -> Option<(String, Self)> {
        let record = match kind {
            "config" => Self::Config(value.map(|value| Values::deserialize(&value["config"])).transpose().ok()?),
            "target" => Self::Target(value.map(|value| TargetState::deserialize(&value["state"])).transpose().ok()?),
            "restart" => Self::Restart(value.is_some()),
            "status" => Self::Status(value.map(ReportedStatus::deserialize).transpose().ok()?),
            "topic" => {
                let topic;
                (topic, name) = name.split_once('/')?;
                Self::Topic(topic.into(), value.is_some())
            }
            _ => return None,
        };
        Some((name.into(), record))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_is_read_and_written_as_it_was_released() {
        let config =
            Values::from([("database.password".into(), "${env:PW}".into()), ("topic.prefix".into(), "a".into())]);
        let failed = ReportedStatus {
            state: ReportedState::Failed,
            worker_id: "w:8083".into(),
            revision: 2,
            trace: Some("no".into()),
        };
        let records = [
            ("shop", ControlRecord::Target(Some(TargetState::Paused))),
            ("shop", ControlRecord::Config(Some(config))),
            ("shop", ControlRecord::Restart(true)),
            ("shop", ControlRecord::Status(Some(failed))),
            ("eu/café", ControlRecord::Topic("a.public.b".into(), true)),
            ("eu/café", ControlRecord::Config(None)),
        ];
        let lines: Vec<_> = include_str!("../../tests/fixtures/control-v1.tsv").lines().collect();
        assert_eq!(lines.len(), records.len());
        for (line, (name, record)) in lines.into_iter().zip(records) {
            let [partition, key, value] = line.split('\t').collect::<Vec<_>>()[..] else { panic!("{line}") };
            let value = (value != "null").then_some(value);
            assert_eq!(partition_of(name, 25).to_string(), partition);
            assert_eq!(record.encode(name), (key.into(), value.map(String::from)));
            assert_eq!(
                ControlRecord::decode(key.as_bytes(), value.map(str::as_bytes)).unwrap(),
                Some((name.into(), record))
            );
        }
    }

    #[test]
    fn a_newer_format_is_refused_and_a_strangers_record_is_not_a_fact() {
        let decode = |key: &str, value: &str| ControlRecord::decode(key.as_bytes(), Some(value.as_bytes()));
        assert!(decode("config/shop", r#"{"version":2}"#).unwrap_err().cause.contains("newer rowtide"));
        for (key, value) in [("", "1"), ("config/a", "{"), ("config/a", "[]"), ("other/a", r#"{"version":1}"#)] {
            assert_eq!(decode(key, value).unwrap(), None);
        }
    }
}
