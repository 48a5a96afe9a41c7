//! Keeps an index for each captured table in OpenSearch or Elasticsearch.
//!
//! One request is under way at a time, and the server applies a document's items in order. No item takes a value from
//! another document, so a replay after a crash or a refusal ends in the same documents.

mod bulk;
mod cluster;
mod document;

use foldhash::HashMap;
use reqwest::{Method, StatusCode};
use serde_json::{Value, json};

use super::shared::retry::{Progress, Retrying, Sent, SynchronousSink};
use super::{ExpectedOutput, OpenSink, Refusals, SinkContext, SinkFactory, SinkInspector};
use crate::client::Halt;
use crate::config::sink::{OpenSearchSettings, RowRules};
use crate::model::{Action, Edit, Edits, Error, Result, Row, Rows, Table, TableName};
use bulk::Bulk;
use cluster::{Cluster, is_overload, refusal};

/// A request is sent once it has so many bytes.
const BULK_BYTES: usize = 4 << 20;
const DURABILITY: &str = "index.translog.durability";

impl SinkFactory for OpenSearchSettings {
    fn open(&self, context: &SinkContext<'_>) -> Result<OpenSink> {
        Ok(OpenSink::rows(Retrying::new(OpenSearch::open(self, context.halt)?, context), RowRules::COPIES))
    }

    fn inspect(&self, halt: &Halt) -> Result<Box<dyn SinkInspector>> {
        Ok(Box::new(OpenSearch::open(self, halt)?))
    }
}

struct OpenSearch {
    settings: OpenSearchSettings,
    cluster: Cluster,
    /// The indexes that are known to exist.
    indexes: HashMap<TableName, String>,
    /// The table that each index copies, so that two cannot share one.
    sources: HashMap<String, TableName>,
    bulk: Bulk,
}

impl OpenSearch {
    /// Sees that the cluster answers, and takes the login.
    fn open(settings: &OpenSearchSettings, halt: &Halt) -> Result<Self> {
        let cluster = Cluster::new(&settings.endpoint, halt)?;
        match cluster.ask(Method::GET, &[], None, String::new())? {
            // A user may have rights on its own indexes only.
            (StatusCode::OK | StatusCode::FORBIDDEN, _) => {}
            (status, answer) => return Err(refusal(status, &answer["error"])),
        }
        Ok(Self {
            settings: settings.clone(),
            cluster,
            indexes: HashMap::default(),
            sources: HashMap::default(),
            bulk: Bulk::default(),
        })
    }

    /// Fails where the table could not be copied safely, and changes nothing. Gives its index, and whether that exists.
    fn check(&mut self, table: &Table) -> Result<(String, bool)> {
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

    fn ensure_index(&mut self, table: &Table) -> Result<()> {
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

    fn delete(&mut self, table: &Table, row: Row<'_>) {
        self.bulk.push("delete", &self.indexes[&table.name], &document::id(table, row), None);
    }

    /// The values that the log left out stay as the document has them.
    fn put(&mut self, table: &Table, row: Row<'_>) {
        let fields = document::fields(table, row);
        let (verb, body) = if fields.len() == table.columns.len() {
            ("index", Value::from(fields))
        } else {
            ("update", json!({"doc": fields, "doc_as_upsert": true}))
        };
        self.bulk.push(verb, &self.indexes[&table.name], &document::id(table, row), Some(&body));
    }

    /// The index stays, with its settings. A query finds only what has been refreshed.
    fn truncate(&self, table: &Table) -> Result<()> {
        let index = self.indexes[&table.name].as_str();
        let refreshed = self.cluster.demand(Method::POST, &[index, "_refresh"], None, String::new())?;
        let all = json!({"query": {"match_all": {}}}).to_string();
        let deleted = self.cluster.demand(Method::POST, &[index, "_delete_by_query"], None, all)?;
        if refreshed["_shards"]["failed"] != 0 || deleted["timed_out"] != false || deleted["failures"] != json!([]) {
            return Err(Error::transient(format!("the index {index} was not emptied"), "See to the cluster's health"));
        }
        Ok(())
    }

    /// Adds all of the edit's items to the bulk or, after an error, none.
    fn apply(&mut self, edit: &Edit, rows: &Rows) -> Result<()> {
        let table = &*edit.table;
        self.ensure_index(table)?;
        match edit.action {
            Action::Declare => {}
            Action::Read(row) | Action::Insert(row) => self.put(table, rows.row(row)),
            Action::Delete(row) => self.delete(table, rows.row(row)),
            Action::Update { before, after } => {
                let after = rows.row(after);
                if let Some(before) = before.map(|row| rows.row(row))
                    && table.key.iter().all(|&column| before.get(column).is_known())
                    && document::id(table, before) != document::id(table, after)
                {
                    self.delete(table, before);
                }
                self.put(table, after);
            }
            Action::Truncate => self.truncate(table)?,
        }
        Ok(())
    }

    /// The bulk holds what is unacknowledged of the edits before `progress.next`.
    fn deliver(&mut self, edits: &Edits, progress: &mut Progress) -> Result<()> {
        if !self.bulk.is_empty() {
            // The cluster may be another by now, and would create a missing index without our mappings.
            let sent = &edits.list[..progress.next];
            sent.iter().try_for_each(|edit| self.ensure_index(&edit.table))?;
        }
        for edit in &edits.list[progress.next..] {
            if self.bulk.size() >= BULK_BYTES || edit.action == Action::Truncate {
                self.bulk.send(&self.cluster, &mut progress.acked)?;
            }
            self.apply(edit, &edits.rows)?;
            progress.next += 1;
        }
        self.bulk.send(&self.cluster, &mut progress.acked)
    }
}

impl SynchronousSink for OpenSearch {
    type Batch = Edits;

    fn send(&mut self, edits: &Edits, progress: &mut Progress) -> Result<Sent> {
        let sent = self.deliver(edits, progress);
        // An index may have been removed or restored during an outage. A busy cluster is spared those questions.
        if sent.as_ref().is_err_and(|fault| !is_overload(fault)) {
            self.indexes.clear();
        }
        sent.map(|()| Sent::All)
    }
}

impl SinkInspector for OpenSearch {
    fn review(&mut self, output: &ExpectedOutput<'_>, refusals: &mut Refusals) -> Result<()> {
        output.tables.iter().try_for_each(|table| refusals.note(self.check(table)))
    }
}
