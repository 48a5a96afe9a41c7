//! canal's and river's messages, laid out from the template of a change event or a schema change.

use serde_json::Value as Json;

use crate::config::record::FlatFormat;
use crate::format::flat::{FlatColumn, FlatMessage};
use crate::model::Value;
use crate::record::column::DeclaredType;
use crate::record::template::{Data, Derivation, Leaf, Node};

#[derive(Clone, Copy, PartialEq)]
enum ChangeKind {
    Insert,
    Update,
    Delete,
    Truncate,
    Ddl,
}

/// What both formats are made from.
struct Parts<'a> {
    change_kind: ChangeKind,
    value: &'a Data,
    source: Data,
    /// The row's fields, each with its column. There are none for DDL.
    columns: Vec<(String, &'a DeclaredType)>,
}

/// `None` for a record that is about no table, such as a heartbeat.
pub fn lay_out(flat_format: FlatFormat, value: &Data) -> Option<FlatMessage<Leaf>> {
    let change_kind = match node(value, "op") {
        Node::Constant(op) => match op.get() {
            Value::Text("c" | "r") => ChangeKind::Insert,
            Value::Text("u") => ChangeKind::Update,
            Value::Text("d") => ChangeKind::Delete,
            Value::Text("t") => ChangeKind::Truncate,
            _ => return None,
        },
        _ => value.field("ddl").map(|_| ChangeKind::Ddl)?,
    };
    let row = leaves(value, if change_kind == ChangeKind::Delete { "before" } else { "after" });
    let columns = row.iter().filter_map(|(name, leaf)| Some((name.clone(), declared(leaf)?))).collect();
    let parts = Parts { change_kind, value, source: value.field("source")?, columns };
    Some(match flat_format {
        FlatFormat::Canal => parts.canal(),
        FlatFormat::River => parts.river(),
    })
}

fn node(data: &Data, name: &str) -> Node {
    data.field(name).map_or(Node::Null, |field| field.node)
}

/// The columns' leaves in `before` or `after`; empty for an image that the change does not have.
fn leaves(value: &Data, image: &str) -> Vec<(String, Leaf)> {
    let leaf =
        |(name, field): (String, Data)| if let Node::Leaf(leaf) = field.node { Some((name, leaf)) } else { None };
    value.field(image).iter().flat_map(Data::fields).filter_map(leaf).collect()
}

fn declared(leaf: &Leaf) -> Option<&DeclaredType> {
    if let Leaf::Column(_, plan) = leaf { plan.declared.as_deref() } else { None }
}

impl Parts<'_> {
    fn canal(&self) -> FlatMessage<Leaf> {
        let mut flat = FlatMessage::new(true);
        let change_kind = self.change_kind;
        let is_ddl = matches!(change_kind, ChangeKind::Truncate | ChangeKind::Ddl);
        let each_column = |describe: fn(&DeclaredType) -> Json| {
            let members = self.columns.iter().map(|(name, column)| (name.as_str(), describe(column)));
            if is_ddl { Json::Null } else { members.collect::<Json>() }.to_string()
        };
        match change_kind {
            _ if is_ddl => flat.json(r#"{"data":null"#),
            ChangeKind::Delete => flat.json(r#"{"data":["#).row(self.whole("before")).json("]"),
            _ => flat.json(r#"{"data":["#).row(self.whole("after")).json("]"),
        };
        flat.json(r#","database":"#).value(self.either("schema", "db"), r#""""#);
        flat.json(r#","es":"#).value(node(&self.source, "ts_ms"), "0");
        flat.json(r#","gtid":"#).value(node(&self.source, "gtid"), r#""""#);
        flat.json(r#","id":"#).value(self.either("lsn", "pos"), "0");
        flat.json(&format!(r#","isDdl":{is_ddl},"mysqlType":{}"#, each_column(|column| column.type_text().into())));
        if change_kind == ChangeKind::Update {
            let new = leaves(self.value, "after").into_iter().map(|(_, leaf)| Some(leaf));
            flat.json(r#","old":["#).row(self.columns("before").into_iter().zip(new)).json("]");
        } else {
            flat.json(r#","old":null"#);
        }
        let key = Some(self.key_names()).filter(|names| !names.is_empty());
        flat.json(&format!(r#","pkNames":{},"sql":"#, Json::from(key))).value(self.statement(), r#""""#);
        flat.json(&format!(r#","sqlType":{}"#, each_column(|column| column.jdbc_type().into())));
        flat.json(r#","table":"#).value(node(&self.source, "table"), r#""""#);
        flat.json(r#","ts":"#).value(node(self.value, "ts_ms"), "0").json(r#","type":"#);
        match (change_kind, node(self.value, "tableChanges")) {
            (ChangeKind::Insert, _) => flat.json(r#""INSERT""#),
            (ChangeKind::Update, _) => flat.json(r#""UPDATE""#),
            (ChangeKind::Delete, _) => flat.json(r#""DELETE""#),
            (ChangeKind::Ddl, Node::Leaf(changes)) => {
                const TYPES: &[(&str, &str)] =
                    &[("CREATE", r#""CREATE""#), ("ALTER", r#""ALTER""#), ("DROP", r#""ERASE""#)];
                flat.lookup(changes.derive(Derivation::Field(0)).derive(Derivation::Field(0)), TYPES, r#""QUERY""#)
            }
            _ => flat.json(r#""TRUNCATE""#),
        };
        flat.json("}");
        flat
    }

    fn river(&self) -> FlatMessage<Leaf> {
        let mut flat = FlatMessage::new(false);
        let kind = match self.change_kind {
            ChangeKind::Insert => "insert",
            ChangeKind::Update => "update",
            ChangeKind::Delete => "delete",
            ChangeKind::Truncate | ChangeKind::Ddl => "ddl",
        };
        let seconds = match node(&self.source, "ts_ms") {
            Node::Leaf(millis) => Node::Leaf(millis.derive(Derivation::Divided(1000))),
            other => other,
        };
        flat.json(r#"{"server_id":"#).value(node(&self.source, "server_id"), "0");
        flat.json(r#","log_pos":"#).value(self.either("lsn", "pos"), "0");
        flat.json(r#","db":"#).value(self.either("schema", "db"), r#""""#);
        flat.json(r#","table":"#).value(node(&self.source, "table"), r#""""#);
        flat.json(r#","sql":"#).value(self.statement(), r#""""#);
        flat.json(&format!(r#","event_type":"{kind}","primary":{}"#, Json::from(self.key_names())));
        flat.json(r#","before":"#).row(self.whole("before")).json(r#","after":"#).row(self.whole("after"));
        flat.json(r#","timestamp":"#).value(seconds, "0").json("}");
        flat
    }

    /// A field of `source`, by PostgreSQL's name for it and by MySQL's.
    fn either(&self, postgres: &str, mysql: &str) -> Node {
        self.source.field(postgres).map_or_else(|| node(&self.source, mysql), |field| field.node)
    }

    fn statement(&self) -> Node {
        match (self.change_kind, self.either("schema", "db"), node(&self.source, "table")) {
            (ChangeKind::Ddl, ..) => node(self.value, "ddl"),
            (ChangeKind::Truncate, Node::Constant(namespace), Node::Constant(table)) => {
                let mark = if self.source.field("schema").is_some() { "\"" } else { "`" };
                let [namespace, table] = [namespace, table].map(|name| match name.get() {
                    Value::Text(name) => format!("{mark}{}{mark}", name.replace(mark, &mark.repeat(2))),
                    _ => String::new(),
                });
                Node::text(&format!("TRUNCATE TABLE {namespace}.{table}"))
            }
            _ => node(&self.source, "query"),
        }
    }

    fn columns(&self, image: &str) -> Vec<FlatColumn<Leaf>> {
        let column = |(name, leaf): &(String, Leaf)| Some(FlatColumn::new(name, &declared(leaf)?.kind, leaf.clone()));
        leaves(self.value, image).iter().filter_map(column).collect()
    }

    fn whole(&self, image: &str) -> Vec<(FlatColumn<Leaf>, Option<Leaf>)> {
        self.columns(image).into_iter().map(|column| (column, None)).collect()
    }

    fn key_names(&self) -> Vec<&str> {
        let mut key: Vec<_> = self.columns.iter().filter_map(|(name, it)| Some((it.in_key?, name.as_str()))).collect();
        key.sort_unstable();
        key.into_iter().map(|(_, name)| name).collect()
    }
}
