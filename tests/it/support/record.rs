//! Records as a consumer sees them, and the table that it would build from them.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

const UNCHANGED_TOAST: &str = "__debezium_unavailable_value";

/// Cheap to clone.
#[derive(Clone, Debug, PartialEq)]
pub struct Record(Arc<Fields>);

#[derive(Debug, PartialEq)]
pub struct Fields {
    pub topic: String,
    /// The payload, without an embedded schema. Bytes that are not JSON are a string here.
    pub key: Value,
    pub value: Value,
    pub raw_key: Option<String>,
    pub raw_value: Option<String>,
    pub headers: BTreeMap<String, Option<String>>,
    /// Only from Kafka.
    pub partition: Option<i32>,
}

impl Deref for Record {
    type Target = Fields;

    fn deref(&self) -> &Fields {
        &self.0
    }
}

impl Record {
    pub fn new(
        topic: String,
        raw_key: Option<String>,
        raw_value: Option<String>,
        headers: BTreeMap<String, Option<String>>,
        partition: Option<i32>,
    ) -> Record {
        let (key, value) = (payload(raw_key.as_deref()), payload(raw_value.as_deref()));
        Record(Arc::new(Fields { topic, key, value, raw_key, raw_value, headers, partition }))
    }

    /// Reads a line of the stdout sink.
    pub fn from_line(line: &str) -> Record {
        #[derive(Deserialize)]
        struct Line<'a> {
            topic: String,
            #[serde(borrow)]
            key: Option<&'a RawValue>,
            #[serde(borrow)]
            value: Option<&'a RawValue>,
            #[serde(default)]
            headers: BTreeMap<String, Option<String>>,
        }
        let line: Line =
            serde_json::from_str(line).unwrap_or_else(|error| panic!("not a record ({error}): {line:.500}"));
        let text = |raw: Option<&RawValue>| raw.map(|raw| raw.get().to_owned());
        Record::new(line.topic, text(line.key), text(line.value), line.headers, None)
    }

    /// Empty for a tombstone and for whatever else is no change event.
    pub fn op(&self) -> &str {
        self.value["op"].as_str().unwrap_or_default()
    }

    pub fn before(&self) -> &Value {
        &self.value["before"]
    }

    pub fn after(&self) -> &Value {
        &self.value["after"]
    }

    pub fn source(&self) -> &Value {
        &self.value["source"]
    }

    pub fn is_tombstone(&self) -> bool {
        self.raw_value.is_none()
    }
}

fn payload(raw: Option<&str>) -> Value {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct WithSchema {
        #[serde(rename = "schema")]
        _schema: serde::de::IgnoredAny,
        payload: Value,
    }
    let Some(raw) = raw else { return Value::Null };
    match raw.starts_with("{\"schema\":").then(|| serde_json::from_str::<WithSchema>(raw)) {
        Some(Ok(wrapped)) => wrapped.payload,
        _ => serde_json::from_str(raw).unwrap_or_else(|_| raw.into()),
    }
}

/// Applies a topic's records in order, by key. Returns these columns of the rows that are left as `1|Anne|NULL`,
/// sorted as text. That is how SELECT spells integers and text.
pub fn fold(records: &[Record], topic: &str, columns: &[&str]) -> Vec<String> {
    let mut table: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for (number, record) in records.iter().filter(|record| record.topic == topic).enumerate() {
        let key = if record.key.is_null() { number.to_string() } else { record.key.to_string() };
        match record.op() {
            "t" => table.clear(),
            "c" | "r" | "u" => {
                let old = table.remove(&key);
                let cell = |(index, column): (usize, &&str)| match (record.after().get(column), &old) {
                    (Some(Value::String(text)), Some(old)) if text == UNCHANGED_TOAST => old[index].clone(),
                    (Some(Value::String(text)), _) => text.clone(),
                    (Some(Value::Null) | None, _) => "NULL".to_owned(),
                    (Some(other), _) => other.to_string(),
                };
                table.insert(key, columns.iter().enumerate().map(cell).collect());
            }
            op => {
                assert!(op == "d" || record.is_tombstone(), "not a change event: {record:?}");
                table.remove(&key);
            }
        }
    }
    let mut rows: Vec<String> = table.values().map(|row| row.join("|")).collect();
    rows.sort();
    rows
}

/// Says how a folded topic differs from its table, if it does.
pub(super) fn difference(folded: &[String], mut table: Vec<String>) -> Option<String> {
    table.sort();
    let only_in = |these: &[String], others: &[String]| -> Vec<String> {
        these
            .iter()
            .filter(|row| others.binary_search(row).is_err())
            .take(10)
            .map(|row| format!("{row:.200}"))
            .collect()
    };
    (folded != table).then(|| {
        format!(
            "the topic folds to {} rows and the table has {}\nonly in the topic: {:?}\nonly in the table: {:?}",
            folded.len(),
            table.len(),
            only_in(folded, &table),
            only_in(&table, folded),
        )
    })
}
