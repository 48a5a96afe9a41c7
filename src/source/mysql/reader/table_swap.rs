//! Notices that a name no longer stands for the table that had it at a consistent snapshot's point.
//!
//! An online migration swaps in a copy that was only partly filled at that point, and InnoDB reads it without an
//! error. A reader's transaction sees the data dictionary as of the point too, so it takes another connection to notice.

use std::collections::BTreeMap;
use std::fmt::Display;

use tokio::sync::Mutex;

use super::connections::ControlSession;
use super::select::text_literal;
use crate::client::mysql::MysqlSession;
use crate::model::{Error, Result, TableName};
use crate::source::mysql::catalog::CatalogLoader;

pub fn changed_by_ddl(table: impl Display) -> Error {
    Error::transient(format!("DDL changed {table} during the snapshot"), "If this persists, pause the migrations")
}

pub struct TableSwapDetector {
    conn: Mutex<MysqlSession>,
    loader: CatalogLoader,
    /// Each table's `create_time` at the point.
    created: BTreeMap<TableName, String>,
}

impl TableSwapDetector {
    pub fn new(control: ControlSession, created: BTreeMap<TableName, String>) -> Self {
        Self { conn: Mutex::new(control.conn), loader: control.loader, created }
    }

    pub async fn check(&self, name: &TableName) -> Result<()> {
        let condition =
            format!("table_schema = {} AND table_name = {}", text_literal(&name.namespace), text_literal(&name.name));
        let listed = self.loader.list(&mut *self.conn.lock().await, &condition, false).await?;
        let is_same = listed.iter().any(|table| table.name == *name && self.created.get(name) == Some(&table.created));
        if is_same { Ok(()) } else { Err(changed_by_ddl(name)) }
    }
}
