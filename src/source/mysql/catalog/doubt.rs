//! What a row needs to be read and neither the catalog nor the DDL in the binlog has told for certain.
//!
//! The table map may tell it. Otherwise the server does, but only of today. So a copy of the catalog follows the DDL that
//! lies between the row and today, and an answer counts only for what that DDL has left alone.

use super::alter::set_charset;
use super::spec::{ColumnSpec, Entry, Presumed, TableSpec};
use super::{Catalog, Charset, Loader, Query, Statement, labels};
use crate::client::mysql::MysqlSession;
use crate::model::{AttachmentChange, Error, Result, TableName};

#[derive(Clone, Debug, PartialEq)]
pub struct Doubt {
    pub table: TableName,
    pub subject: Subject,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Subject {
    /// A statement on the table had more than one possible effect.
    Definition,
    /// As that, but they differ only in how columns are stored.
    Types,
    /// The table took it from a database that the account could not see.
    Charset,
    /// It was shown with a `?`.
    Label { column: usize, at: usize },
}

/// What a table map says beyond its types, which are the catalog's.
pub struct Logged<'a> {
    /// That of the columns for which the catalog has none.
    pub charset: Option<Charset>,
    /// By column, in the column's character set.
    pub labels: Vec<(usize, Vec<&'a [u8]>)>,
}

/// A doubt on its way to an answer.
pub struct Inquiry {
    doubt: Doubt,
    today: Option<TableSpec>,
    /// The catalog after the statements that were given to [`Inquiry::follow`].
    followed: Catalog,
    is_touched: bool,
}

impl Inquiry {
    pub async fn ask(&mut self, loader: &Loader, conn: &mut MysqlSession) -> Result<()> {
        let name = &self.doubt.table;
        let Some((Entry::Table(mut today), _)) = loader.definition(conn, name).await? else { return Ok(()) };
        if let Subject::Label { column, at } = self.doubt.subject
            && let Some(then) = self.followed.spec(name)?
            && let Some(column) = then.columns.get(column).and_then(|column| today.position(&column.name))
            && today.columns[column].unsure_labels().contains(&at)
        {
            labels::search(conn, name, &mut today, column, at).await?;
        }
        self.today = Some(today);
        Ok(())
    }

    /// Takes each statement from the row to the end that the binlog had after [`Inquiry::ask`].
    pub fn follow(&mut self, query: &Query) -> Result<()> {
        if let Statement::Schema(changes) = self.followed.apply(query, &mut Vec::new())? {
            self.is_touched |= changes.iter().any(|change| change.touched.contains(&self.doubt.table));
        }
        Ok(())
    }

    /// The definition as of the row, without the doubt.
    fn answer(&self, mut then: TableSpec, followed: &TableSpec, today: &TableSpec) -> Option<TableSpec> {
        let todays = |column: &ColumnSpec| today.position(&column.name).map(|at| &today.columns[at]);
        match self.doubt.subject {
            Subject::Definition | Subject::Types if !self.is_touched => Some(today.clone()),
            Subject::Definition | Subject::Types => {
                let is_alike = followed.columns.len() == today.columns.len()
                    && followed.key() == today.key()
                    && followed.columns.iter().zip(&today.columns).all(|(one, other)| is_alike(one, other));
                is_alike.then_some(TableSpec { presumed: None, ..then })
            }
            Subject::Charset => {
                let left_alone = followed.columns.iter().find(|column| column.charset == Some(Charset::UNKNOWN));
                fill_charset(&mut then, todays(left_alone?)?.charset.unwrap_or(Charset::BINARY));
                Some(then)
            }
            Subject::Label { column, at } => {
                let column = then.columns.get_mut(column)?;
                let later = &followed.columns[followed.position(&column.name)?];
                let unsure = column.unsure_labels();
                if later.labels == column.labels && later.unsure_labels() == unsure {
                    let today = todays(column).filter(|today| today.labels.len() == column.labels.len())?;
                    let still_unsure = today.unsure_labels();
                    for at in unsure.into_iter().filter(|at| still_unsure.binary_search(at).is_err()) {
                        column.confirm_label(at, today.labels[at].clone());
                    }
                } else if later.labels.get(at) == column.labels.get(at) && !later.unsure_labels().contains(&at) {
                    // DDL has restated the label, with a true `?`.
                    column.confirm_label(at, later.labels.get(at)?.clone());
                }
                (!column.unsure_labels().contains(&at)).then_some(then)
            }
        }
    }
}

/// Whether rows read the same by both.
fn is_alike(one: &ColumnSpec, other: &ColumnSpec) -> bool {
    let has_same_labels = one.labels == other.labels || !other.unsure_labels().is_empty();
    let has_same_charset =
        one.charset.is_none_or(|own| own == Charset::UNKNOWN || other.charset.is_some_and(|it| own.is_same(it)));
    (&one.name, one.base, one.unsigned, one.not_null) == (&other.name, other.base, other.unsigned, other.not_null)
        && has_same_labels
        && has_same_charset
}

fn fill_charset(spec: &mut TableSpec, charset: Charset) {
    if spec.charset == Charset::UNKNOWN {
        spec.charset = charset;
    }
    for column in spec.columns.iter_mut().filter(|column| column.charset == Some(Charset::UNKNOWN)) {
        set_charset(column, charset);
    }
}

impl Doubt {
    fn refusal(&self, then: Option<&TableSpec>) -> Error {
        const ASKED: &str =
            "The server cannot tell either: the account may not read the table, or later DDL has changed it";
        const REMEDY: &str = "Nothing was skipped. Grant SELECT on the table if the account lacks it, and start again. \
            Otherwise remove the connector's state to snapshot again, or leave the table out with table.exclude.list";
        let table = &self.table;
        match self.subject {
            Subject::Definition | Subject::Types => Error::fatal(
                format!(
                    "the columns of {table} are not known: the binlog does not show what a statement made of it. {ASKED}"
                ),
                REMEDY,
            ),
            Subject::Charset => Error::fatal(
                format!(
                    "the character set of {table} is not known: it is that of a database which the account could not \
                     see when the connector first started. {ASKED}"
                ),
                REMEDY,
            ),
            Subject::Label { column, at } => Error::fatal(
                format!(
                    "label {} of {table}.{} is not known: the server shows it with a `?`, which may stand for an emoji, \
                     and no row that the account can read has it now",
                    at + 1,
                    then.and_then(|then| then.columns.get(column)).map_or("", |column| &column.name),
                ),
                "Nothing was skipped. If it is a true `?`, restate the column with ALTER TABLE ... MODIFY; else store \
                 that label in a row of the table. Then start again. If the column has been renamed or its labels \
                 changed since, remove the connector's state to snapshot again. With binlog_row_metadata=FULL the \
                 binlog has the labels",
            ),
        }
    }
}

impl Catalog {
    /// Takes from a table map what the catalog lacks.
    pub fn learn(&mut self, name: &TableName, logged: Logged, attachments: &mut Vec<AttachmentChange>) -> Result<()> {
        let Some(mut spec) = self.spec(name)? else { return Ok(()) };
        spec.presumed.take_if(|presumed| *presumed == Presumed::Types);
        if let Some(charset) = logged.charset {
            fill_charset(&mut spec, charset);
        }
        for (column, labels) in logged.labels {
            let Some(column) = spec.columns.get_mut(column).filter(|own| own.labels.len() == labels.len()) else {
                continue;
            };
            for at in column.unsure_labels() {
                column.confirm_label(at, column.charset.unwrap_or(Charset::BINARY).lossy(labels[at]));
            }
        }
        self.amend(name, spec, attachments);
        Ok(())
    }

    pub fn inquire(&self, doubt: Doubt) -> Inquiry {
        Inquiry { doubt, today: None, followed: self.copy(), is_touched: false }
    }

    /// Ends the doubt, or else the run.
    pub fn conclude(&mut self, inquiry: &Inquiry, attachments: &mut Vec<AttachmentChange>) -> Result<()> {
        let name = &inquiry.doubt.table;
        let (then, followed) = (self.spec(name)?, inquiry.followed.spec(name)?);
        let answer = || inquiry.answer(then.clone()?, followed.as_ref()?, inquiry.today.as_ref()?);
        self.amend(name, answer().ok_or_else(|| inquiry.doubt.refusal(then.as_ref()))?, attachments);
        Ok(())
    }

    fn spec(&self, name: &TableName) -> Result<Option<TableSpec>> {
        Ok(if let Some(Entry::Table(spec)) = self.entry(name)? { Some(spec) } else { None })
    }

    fn amend(&mut self, name: &TableName, spec: TableSpec, attachments: &mut Vec<AttachmentChange>) {
        self.set(name, Some(&Entry::Table(spec)));
        attachments.append(&mut self.store.changes);
    }
}
