//! The databases in which the account could list every table. Elsewhere, a table that the catalog lacks may still exist.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::store::LISTED_DATABASES_KEY;
use super::{Catalog, parser};
use crate::model::Result;
use crate::source::mysql::grants::Grants;
use crate::source::mysql::wildcard::is_like;

/// It is stored only for an account that could not see everything.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ListedDatabases {
    /// The patterns, as in `LIKE`, of the databases whose tables were all listed.
    granted: BTreeSet<String>,
    /// Databases that a partial revoke takes out of those.
    revoked: BTreeSet<String>,
    /// Databases that the binlog has shown from their creation on.
    created: BTreeSet<String>,
    /// The account has `SHOW DATABASES`.
    lists_databases: bool,
}

impl ListedDatabases {
    /// `None` if the grants leave nothing unseen.
    pub fn of(grants: &Grants, folds_names: bool) -> Option<Self> {
        let [granted, revoked] = grants
            .databases("SELECT")
            .map(|names| names.into_iter().map(|name| parser::fold(name, folds_names)).collect());
        let lists_databases = grants.everywhere("SHOW DATABASES");
        (!grants.everywhere("SELECT")).then_some(Self { granted, revoked, created: BTreeSet::new(), lists_databases })
    }

    fn covers(&self, database: &str) -> bool {
        self.created.contains(database)
            || (!self.revoked.contains(database) && self.granted.iter().any(|pattern| is_like(database, pattern)))
    }
}

impl Catalog {
    /// Whether a table of this database that the catalog lacks does not exist.
    pub(super) fn could_see(&self, database: &str) -> Result<bool> {
        Ok(self.store.get::<ListedDatabases>(LISTED_DATABASES_KEY)?.is_none_or(|listed| listed.covers(database)))
    }

    /// Whether the database does not exist if the catalog lacks it.
    pub(super) fn could_list(&self, database: &str) -> Result<bool> {
        Ok(self
            .store
            .get::<ListedDatabases>(LISTED_DATABASES_KEY)?
            .is_none_or(|listed| listed.lists_databases || listed.covers(database)))
    }

    /// The database has just been created, or dropped.
    pub(super) fn note_database(&mut self, database: &str, exists: bool) -> Result<()> {
        if let Some(mut listed) = self.store.get::<ListedDatabases>(LISTED_DATABASES_KEY)? {
            listed.created.remove(database);
            if exists && !listed.covers(database) {
                listed.created.insert(database.into());
            }
            self.store.put(LISTED_DATABASES_KEY.into(), &listed);
        }
        Ok(())
    }
}
