//! What the account may do, by `SHOW GRANTS`, which includes what its active roles give it.

use super::wildcard::is_like;
use crate::client::mysql::{Connection, MysqlSession};
use crate::model::{Result, TableName};

#[derive(Debug, Default)]
pub struct Grants {
    granted: Vec<Grant>,
    /// MySQL's partial revokes, which take a database out of a global privilege.
    revoked: Vec<Grant>,
}

#[derive(Debug, PartialEq)]
struct Grant {
    privileges: Vec<String>,
    /// `None` is `*`. Without a table, the database is a pattern.
    database: Option<String>,
    table: Option<String>,
}

impl Grant {
    /// Reads `SELECT, RELOAD ON db.* TO account`. A routine's grant and a role's are `None`.
    fn read(text: &str) -> Option<Self> {
        let (privileges, scope) = text.split_once(" ON ")?;
        let (database, rest) = identifier(scope)?;
        let (table, _account) = identifier(rest.strip_prefix('.')?)?;
        Some(Self { privileges: privileges.split(", ").map(str::to_owned).collect(), database, table })
    }

    fn has(&self, privilege: &str) -> bool {
        self.privileges.iter().any(|held| held == privilege || held == "ALL PRIVILEGES")
    }

    fn covers(&self, name: &TableName) -> bool {
        match (&self.database, &self.table) {
            (None, _) => true,
            (Some(database), None) => is_like(&name.namespace, database),
            (Some(database), Some(table)) => *database == name.namespace && *table == name.name,
        }
    }
}

/// A quoted name or `*`, and what follows it.
fn identifier(text: &str) -> Option<(Option<String>, &str)> {
    if let Some(rest) = text.strip_prefix('*') {
        return Some((None, rest));
    }
    let mark = text.chars().next().filter(|mark| ['`', '"'].contains(mark))?;
    let mut name = String::new();
    let mut rest = text.strip_prefix(mark)?;
    loop {
        let (part, after) = rest.split_once(mark)?;
        name += part;
        match after.strip_prefix(mark) {
            Some(after_doubled) => rest = after_doubled,
            None => return Some((Some(name), after)),
        }
        name.push(mark);
    }
}

impl Grants {
    pub async fn of(conn: &mut MysqlSession) -> Result<Self> {
        conn.execute("SET sql_quote_show_create = 1").await?;
        let rows = conn.rows("SHOW GRANTS").await?;
        Ok(Self::read(&rows.iter().map(|row| row.text(0)).collect::<Vec<_>>()))
    }

    fn read(lines: &[impl AsRef<str>]) -> Self {
        let starting = |verb| lines.iter().filter_map(|line| Grant::read(line.as_ref().strip_prefix(verb)?)).collect();
        Self { granted: starting("GRANT "), revoked: starting("REVOKE ") }
    }

    /// On every database, with no exception.
    pub fn everywhere(&self, privilege: &str) -> bool {
        self.granted.iter().any(|grant| grant.database.is_none() && grant.has(privilege))
            && !self.revoked.iter().any(|revoke| revoke.has(privilege))
    }

    /// On as little as one column.
    pub fn anywhere(&self, privilege: &str) -> bool {
        let on_columns = |held: &String| held.strip_prefix(privilege).is_some_and(|rest| rest.starts_with(" ("));
        self.granted.iter().any(|grant| grant.has(privilege) || grant.privileges.iter().any(on_columns))
    }

    /// The patterns of the databases on all of which it is granted, and the databases on which it is revoked.
    pub fn databases(&self, privilege: &str) -> [Vec<&str>; 2] {
        [&self.granted, &self.revoked].map(|grants| {
            let whole = grants.iter().filter(|grant| grant.table.is_none() && grant.has(privilege));
            whole.map(|grant| grant.database.as_deref().unwrap_or("%")).collect()
        })
    }

    pub fn on_table(&self, privilege: &str, table: &TableName) -> bool {
        let applies = |grant: &Grant| grant.has(privilege) && grant.covers(table);
        let is_revoked = self.revoked.iter().any(applies);
        self.granted.iter().any(|grant| applies(grant) && !(is_revoked && grant.database.is_none()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_privilege_holds_as_far_as_its_scope_and_no_revoke() {
        let grants = Grants::read(&[
            "GRANT SELECT, REPLICATION SLAVE ADMIN ON *.* TO `cdc`@`%`",
            r"GRANT TRIGGER ON `shop\_%`.* TO `cdc`@`%`",
            "GRANT ALL PRIVILEGES ON `a``b`.`t.u` TO `cdc`@`%`",
            "GRANT `reader`@`%` TO `cdc`@`%`",
            "REVOKE SELECT ON `pay`.* FROM `cdc`@`%`",
        ]);
        assert!(!grants.everywhere("REPLICATION SLAVE") && !grants.everywhere("SELECT") && grants.anywhere("SELECT"));
        for (privilege, database, table, holds) in [
            ("SELECT", "shop", "t", true),
            ("SELECT", "pay", "t", false),
            ("TRIGGER", "shop_1", "t", true),
            ("TRIGGER", "shops", "t", false),
            ("TRIGGER", "a`b", "t.u", true),
        ] {
            assert_eq!(grants.on_table(privilege, &TableName::new(database, table)), holds, "{database}.{table}");
        }
    }
}
