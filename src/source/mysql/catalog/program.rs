//! Views, triggers and stored routines, as far as they can write tables. These types are stored with the catalog.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::model::TableName;

pub const VIEW: &str = "view";
pub const TRIGGER: &str = "trigger";
pub const ROUTINE_KINDS: [&str; 2] = ["function", "procedure"];

/// The names that some SQL may write and call. Not all of them exist.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct WriteTargets {
    pub tables: BTreeSet<TableName>,
    pub routines: BTreeSet<TableName>,
}

/// A view, a trigger or a routine. It is stored, without its text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Program {
    pub kind: String,
    /// The table that a trigger is on.
    pub table: Option<TableName>,
    #[serde(rename = "reach")]
    pub targets: WriteTargets,
}
