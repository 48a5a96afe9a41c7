//! Debezium's source offset and schema history, as `migrate` imports and exports them.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Error, Result};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Offset(Map<String, Value>);

impl Offset {
    pub fn with(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.0.insert(key.into(), value.into());
        self
    }

    fn get(&self, key: &str) -> Option<&Value> {
        self.0.get(key).filter(|value| !value.is_null())
    }

    pub fn number(&self, key: &str) -> Result<Option<u64>> {
        self.get(key).map(|value| value.as_u64().ok_or_else(|| Self::needs(key, "a whole number"))).transpose()
    }

    pub fn text(&self, key: &str) -> Result<Option<&str>> {
        self.get(key).map(|value| value.as_str().ok_or_else(|| Self::needs(key, "a string"))).transpose()
    }

    pub fn needs(key: &str, kind: &str) -> Error {
        Error::fatal(
            format!("the offset needs {kind} as `{key}`"),
            "Give an offset as Debezium's connector for this kind of database stores it",
        )
    }

    /// Whether an initial or blocking snapshot stored it. Older releases say `true`, newer ones the kind.
    pub fn is_from_snapshot(&self) -> bool {
        self.get("snapshot").is_some_and(|kind| *kind != false && *kind != "false" && *kind != "INCREMENTAL")
    }

    /// Fails if the offset shows an unfinished snapshot, whose remaining rows would be lost.
    pub fn check_snapshots_done(&self) -> Result<()> {
        let says = |key| self.get(key).is_some_and(|flag| *flag == true || *flag == "true");
        if self.is_from_snapshot() && !says("snapshot_completed") && !says("last_snapshot_record") {
            return Err(Error::fatal(
                "Debezium's snapshot is unfinished",
                "Resume Debezium until it streams, or leave its offset and let `rowtide run` take a new snapshot",
            ));
        }
        if self.get("incremental_snapshot_collections").is_some_and(|tables| *tables != "" && *tables != "[]") {
            return Err(Error::fatal(
                "Debezium's incremental snapshot is unfinished",
                "Resume Debezium until that ends, or send it a stop-snapshot signal, and let it publish one more record",
            ));
        }
        Ok(())
    }
}

impl fmt::Display for Offset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Value::from(self.0.clone()).fmt(f)
    }
}

/// One statement of a schema history.
#[derive(Clone, Debug, Deserialize)]
pub struct HistoryRecord {
    pub position: Offset,
    #[serde(rename = "databaseName")]
    pub database: Option<String>,
    pub ddl: Option<String>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unfinished_snapshot_is_known_in_each_releases_words() {
        for (offset, is_done) in [
            (r#"{"lsn":1}"#, true),
            (r#"{"snapshot":true,"last_snapshot_record":false}"#, false),
            (r#"{"snapshot":true,"last_snapshot_record":true}"#, true),
            (r#"{"snapshot":"INITIAL","snapshot_completed":false}"#, false),
            (r#"{"snapshot":"INITIAL","snapshot_completed":true}"#, true),
            (r#"{"snapshot":"BLOCKING"}"#, false),
            (r#"{"snapshot":"INCREMENTAL"}"#, true),
            (r#"{"incremental_snapshot_collections":"[{\"incremental_snapshot_collections_id\":\"a.b\"}]"}"#, false),
        ] {
            let checked = serde_json::from_str::<Offset>(offset).unwrap().check_snapshots_done();
            assert_eq!(checked.is_ok(), is_done, "{offset}");
        }
    }
}
