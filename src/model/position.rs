//! Log positions (an LSN, a binlog offset, a GTID set), as far as code outside their source needs to understand them.

use std::collections::BTreeMap;
use std::fmt::{Debug, Display};

use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// All that has been read of a log: the last whole transaction and, inside an unfinished one, its identity and the
/// number of its source rows. It also names the server. It is cloned for each batch and stored as JSON.
pub trait Position: Clone + PartialEq + Debug + Display + Serialize + DeserializeOwned + Send + Sync + 'static {
    /// The log's end at some moment, which the stream can be asked to reach. It is never stored.
    type Mark: Clone + Debug + Display + Send + Sync + 'static;
    /// The transactions that one read could see.
    type View: Debug + Send + Sync + 'static;

    /// Whether every transaction that committed before `mark` has been read.
    fn has_reached(&self, mark: &Self::Mark) -> bool;

    /// Whether `view` sees every transaction read so far, in part or whole, by earlier runs too.
    /// A commit is in the log before it is visible, so this can be false for a read that began later.
    fn is_visible_in(&self, view: &Self::View) -> bool;

    fn is_between_transactions(&self) -> bool;
}

/// A source's larger state as of a position, by names that it chooses: a table's definition, a prepared transaction's rows.
pub type Attachments = BTreeMap<String, Bytes>;

#[derive(Clone, Debug, PartialEq)]
pub struct AttachmentChange {
    pub name: String,
    /// `None` removes the attachment.
    pub content: Option<Bytes>,
}

impl AttachmentChange {
    pub fn apply_to(&self, attachments: &mut Attachments) {
        match &self.content {
            Some(content) => attachments.insert(self.name.clone(), content.clone()),
            None => attachments.remove(&self.name),
        };
    }
}
