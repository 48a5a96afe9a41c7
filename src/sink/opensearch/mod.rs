//! Keeps an index for each captured table in OpenSearch or Elasticsearch.
//!
//! One request is under way at a time, and the server applies a document's items in order. No item takes a value from
//! another document, so a replay after a crash ends in the same documents.

mod cluster;
mod document;

use std::fmt::Write;

use foldhash::HashMap;
use reqwest::{Method, StatusCode};
use serde_json::{Value, json};

use super::{Receipt, Sink};
use crate::client::Halt;
use crate::config::sink::OpenSearchSettings;
use crate::model::{Action, Error, Records, Result, Row, Table, TableName};
use cluster::{Cluster, refusal};

/// A request is sent once it has so many bytes.
const BULK_BYTES: usize = 4 << 20;
const DURABILITY: &str = "index.translog.durability";

pub struct OpenSearch {
    settings: OpenSearchSettings,
    cluster: Cluster,
    /// The indexes that are known to exist.
    indexes: HashMap<TableName, String>,
    /// Whose copy each index is.
    sources: HashMap<String, TableName>,
    bulk: String,
    items: usize,
}

impl OpenSearch {
    /// Sees that the cluster answers, and takes the login.
    pub fn open(settings: &OpenSearchSettings, halt: &Halt) -> Result<Self> {
        let cluster = Cluster::new(&settings.endpoint, halt)?;
        match cluster.ask(Method::GET, &[], None, String::new())? {
            // A user may have rights on its own indexes only.
            (StatusCode::OK | StatusCode::FORBIDDEN, _) => {}
            (status, answer) => return Err(refusal(status, &answer["error"])),
        }
        let (indexes, sources, bulk) = Default::default();
        Ok(Self { settings: settings.clone(), cluster, indexes, sources, bulk, items: 0 })
    }

    /// Fails where the table could not be copied safely, and changes nothing. Gives its index, and whether that exists.
    pub fn check(&mut self, table: &Table) -> Result<(String, bool)> {
        let index = self.settings.index_of(&table.name);
        let first = self.sources.entry(index.clone()).or_insert_with(|| table.name.clone());
        if *first != table.name {
            return Err(Error::fatal(
                format!("{first} and {} would share the index {index}", table.name),
                "Put ${schema} in sink.index.format, or leave one out with table.exclude.list",
            ));
        }
        // The server reads a name that starts so as one of its own routes, or as a pattern.
        if index.starts_with(['_', '-', '+']) {
            return Err(Error::fatal(
                format!("no index can be named {index}"),
                "Start sink.index.format with a letter",
            ));
        }
        let path = [&index, "_settings", DURABILITY];
        let exists = match self.cluster.ask(Method::GET, &path, Some("flat_settings=true"), String::new())? {
            (StatusCode::OK, answer) => self.check_durable(&answer).map(|()| true)?,
            (StatusCode::NOT_FOUND, _) => false,
            // A user may have the right to write an index, and none to look at it.
            (StatusCode::FORBIDDEN, _) => {
                self.cluster.ask(Method::HEAD, &[&index], None, String::new())?.0 == StatusCode::OK
            }
            (status, answer) => return Err(refusal(status, &answer["error"])),
        };
        Ok((index, exists))
    }

    /// The answer has the settings of each index that a name stands for.
    fn check_durable(&self, answer: &Value) -> Result<()> {
        let is_async =
            |index: &Value| index["settings"][DURABILITY].as_str().is_some_and(|it| it.eq_ignore_ascii_case("async"));
        match answer.as_object().into_iter().flatten().find(|(_, index)| is_async(index)) {
            Some((index, _)) if !self.settings.trusts_async_translog => Err(Error::fatal(
                format!("the index {index} answers before a document is durable"),
                format!(
                    "Set its {DURABILITY} to request, or take the risk with sink.opensearch.allow.async.translog=true"
                ),
            )),
            _ => Ok(()),
        }
    }

    fn prepare(&mut self, table: &Table) -> Result<()> {
        if self.indexes.contains_key(&table.name) {
            return Ok(());
        }
        let (index, exists) = self.check(table)?;
        if !exists {
            let mut definition = document::mappings(table);
            if !self.settings.trusts_async_translog {
                // A template may say otherwise.
                definition["settings"] = json!({DURABILITY: "request"});
            }
            let (status, answer) = self.cluster.ask(Method::PUT, &[&index], None, definition.to_string())?;
            if !status.is_success() && answer["error"]["type"] != "resource_already_exists_exception" {
                return Err(refusal(status, &answer["error"]).during(format_args!("creating the index {index}")));
            }
        }
        self.indexes.insert(table.name.clone(), index);
        Ok(())
    }

    fn item(&mut self, verb: &str, table: &Table, row: Row<'_>) {
        let target = json!({"_index": self.indexes[&table.name], "_id": document::id(table, row)});
        _ = writeln!(self.bulk, "{{\"{verb}\":{target}}}");
        self.items += 1;
    }

    /// The values that the log left out stay as the document has them.
    fn put(&mut self, table: &Table, row: Row<'_>) {
        let fields = document::fields(table, row);
        let (verb, body) = if fields.len() == table.columns.len() {
            ("index", Value::from(fields))
        } else {
            ("update", json!({"doc": fields, "doc_as_upsert": true}))
        };
        self.item(verb, table, row);
        _ = writeln!(self.bulk, "{body}");
    }

    /// The index stays, with its settings. A query finds only what has been refreshed.
    fn empty(&mut self, table: &Table) -> Result<()> {
        self.send()?;
        let index = self.indexes[&table.name].as_str();
        let refreshed = self.cluster.demand(Method::POST, &[index, "_refresh"], None, String::new())?;
        let all = json!({"query": {"match_all": {}}}).to_string();
        let deleted = self.cluster.demand(Method::POST, &[index, "_delete_by_query"], None, all)?;
        if refreshed["_shards"]["failed"] != 0 || deleted["timed_out"] != false || deleted["failures"] != json!([]) {
            return Err(Error::transient(format!("the index {index} was not emptied"), "See to the cluster's health"));
        }
        Ok(())
    }

    fn send(&mut self) -> Result<()> {
        let (bulk, count) = (std::mem::take(&mut self.bulk), std::mem::take(&mut self.items));
        if count == 0 {
            return Ok(());
        }
        let wanted = "filter_path=error,items.*._index,items.*._id,items.*.status,items.*.error";
        let answer = self.cluster.demand(Method::POST, &["_bulk"], Some(wanted), bulk)?;
        let items = answer["items"].as_array().filter(|items| items.len() == count);
        items.ok_or_else(|| Error::undecodable("OpenSearch's answer to _bulk"))?.iter().try_for_each(check_item)
    }
}

fn check_item(item: &Value) -> Result<()> {
    let read = || {
        let (verb, result) = item.as_object()?.iter().next()?;
        Some((verb, result, StatusCode::from_u16(result["status"].as_u64()?.try_into().ok()?).ok()?))
    };
    let (verb, result, status) = read().ok_or_else(|| Error::undecodable("an item of OpenSearch's answer to _bulk"))?;
    if status.is_success() || verb == "delete" && status == StatusCode::NOT_FOUND {
        return Ok(());
    }
    let doing = format!("writing the document {} of the index {}", result["_id"], result["_index"]);
    Err(refusal(status, &result["error"]).during(doing))
}

impl Sink for OpenSearch {
    fn write(&mut self, records: &Records) -> Result<()> {
        let rows = &records.edits.rows;
        for edit in &records.edits.list {
            let table = &*edit.table;
            self.prepare(table)?;
            match edit.action {
                Action::Declare => {}
                Action::Read(row) | Action::Insert(row) => self.put(table, rows.row(row)),
                Action::Delete(row) => self.item("delete", table, rows.row(row)),
                Action::Update { before, after } => {
                    let after = rows.row(after);
                    if let Some(before) = before.map(|row| rows.row(row))
                        && table.key.iter().all(|&column| before.get(column).is_known())
                        && document::id(table, before) != document::id(table, after)
                    {
                        self.item("delete", table, before);
                    }
                    self.put(table, after);
                }
                Action::Truncate => self.empty(table)?,
            }
            if self.bulk.len() >= BULK_BYTES {
                self.send()?;
            }
        }
        self.send()
    }

    /// Each write has waited for the server's log.
    fn receipt(&mut self) -> Receipt {
        Box::new(|| Ok(()))
    }
}
