//! On which tables a MySQL account has the TRIGGER privilege, without which the server hides their triggers.

use crate::model::TableName;

#[derive(Default)]
pub struct TriggerGrants {
    /// Each as `SHOW GRANTS` spells it after `ON`, without its quotes.
    granted: Vec<String>,
    revoked: Vec<String>,
}

impl TriggerGrants {
    /// From the lines of `SHOW GRANTS`, which has those of the active roles too.
    pub fn read(lines: impl IntoIterator<Item = String>) -> Self {
        let mut grants = Self::default();
        for line in lines {
            let Some(((verb, privileges), rest)) =
                line.split_once(" ON ").and_then(|(start, rest)| Some((start.split_once(' ')?, rest)))
            else {
                continue;
            };
            if privileges.split(", ").any(|privilege| ["TRIGGER", "ALL PRIVILEGES"].contains(&privilege)) {
                let (list, end) =
                    if verb == "GRANT" { (&mut grants.granted, " TO ") } else { (&mut grants.revoked, " FROM ") };
                list.extend(rest.rsplit_once(end).map(|(scope, _)| scope.replace(['`', '"'], "")));
            }
        }
        grants
    }

    /// Of the patterns that a grant may have for its databases, only a `%` at the end is followed.
    pub fn cover(&self, table: &TableName) -> bool {
        let covers = |scope: &String| match scope.strip_suffix(".*").map(|database| database.replace('\\', "")) {
            Some(database) => {
                let start = database.strip_suffix('%');
                database == "*"
                    || database == table.namespace
                    || start.is_some_and(|it| table.namespace.starts_with(it))
            }
            None => scope.strip_prefix(&table.namespace).and_then(|it| it.strip_prefix('.')) == Some(&table.name),
        };
        self.granted.iter().any(covers) && !self.revoked.iter().any(covers)
    }
}
