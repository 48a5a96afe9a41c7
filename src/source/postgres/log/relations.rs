//! The tables that a connection has been told of, each as of the position.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::time::{Instant, sleep};

use super::fingerprint::Fingerprint;
use crate::client::postgres::Session;
use crate::config::postgres::Plugin;
use crate::model::{
    AttachmentChange, Attachments, Batch, Error, Kind, Operation, Result, Row, RowId, Rows, Table, TableName, Value,
};
use crate::source::postgres::catalog::{self, Definition, Evidence, Layout, Types};
use crate::source::postgres::charset::Charset;
use crate::source::postgres::plugin::{RowWriter, Subject, decoderbufs};
use crate::source::postgres::position::View;
use crate::source::postgres::views::{Holder, Views};
use crate::source::postgres::{Database, coverage};

/// How long a lookup waits for the transaction being read to become visible. A synchronous standby may delay that.
const VISIBILITY_WAIT: Duration = Duration::from_millis(500);

pub struct Relation {
    pub layout: Layout,
    pub captured: bool,
    pub definition: Definition,
    /// The first transaction for which the table must be looked up again.
    valid_until: u64,
    enum_columns: Vec<usize>,
    /// The numbers of columns that updates have left out, for each of which the catalog has been asked.
    omissions: Vec<usize>,
    charset: Arc<Charset>,
    /// The columns that no record needs.
    unread: Vec<String>,
    /// Whether the name was a materialized view's, in the last transaction for which that was asked.
    view_in: (u64, bool),
    /// In the transactions that this shows, no materialized view has taken the table's name.
    table_in: Option<Arc<View>>,
}

impl Relation {
    fn new(layout: Layout, captured: bool, charset: Arc<Charset>) -> Self {
        let (columns, key, identity, ancestors) = Default::default();
        let table = Table { name: layout.name.clone(), columns, key, identity, ancestors };
        let definition = Definition { oid: 0, table: Arc::new(table), types: Vec::new(), identity_full: false };
        let (enum_columns, omissions, unread) = Default::default();
        Self {
            layout,
            captured,
            definition,
            valid_until: 0,
            enum_columns,
            omissions,
            charset,
            unread,
            view_in: (0, false),
            table_in: None,
        }
    }

    #[inline]
    pub fn writer<'a>(&'a self, rows: &'a mut Rows) -> RowWriter<'a> {
        RowWriter {
            rows,
            table: &self.definition.table,
            charset: &self.charset,
            unread: &self.unread,
            contradicted: false,
        }
    }

    #[inline]
    pub fn is_stale(&self, xid: u64) -> bool {
        xid >= self.valid_until
    }

    /// Takes the layout from a row that carries its own. A `sparse` plugin omits from an update both unchanged
    /// values and dropped columns, so the catalog is asked at the first update of each width.
    pub fn adopt(&mut self, row: &decoderbufs::Row, sparse: bool) {
        let partial = sparse && row.kind() != Operation::Insert;
        let omitted = self.layout.columns.len().saturating_sub(row.new.len());
        let omits_anew = row.kind() == Operation::Update && omitted > 0 && !self.omissions.contains(&omitted);
        if !row.fits(&self.layout.columns, partial) {
            self.omissions.clear();
        } else if omits_anew {
            self.omissions.push(omitted);
        } else {
            return;
        }
        (self.layout.columns, self.layout.partial, self.valid_until) = (row.columns(), partial, 0);
    }

    #[inline]
    pub fn lacks_label(&self, row: Row<'_>) -> bool {
        let columns = &self.definition.table.columns;
        self.enum_columns.iter().any(|&index| new_label(&columns[index].kind, row.get(index)).is_some())
    }
}

fn new_label<'a>(kind: &Kind, value: Value<'a>) -> Option<&'a str> {
    match (kind, value) {
        (Kind::Enum { labels }, Value::Text(label)) => (!labels.iter().any(|known| known == label)).then_some(label),
        (Kind::Array(item), Value::Array(items)) => items.iter().find_map(|value| new_label(item, value)),
        (_, Value::Inexact(value)) => new_label(kind, value.nearest()),
        _ => None,
    }
}

fn labels_mut(kind: &mut Kind) -> Option<&mut Vec<String>> {
    match kind {
        Kind::Enum { labels } => Some(labels),
        Kind::Array(item) => labels_mut(item),
        _ => None,
    }
}

pub struct Relations {
    database: Arc<Database>,
    session: Arc<Session>,
    /// What the attachments hold as of the position.
    stored: HashMap<TableName, Definition>,
    known: Vec<Relation>,
    places: foldhash::HashMap<Subject, usize>,
    types: Types,
    /// The last one fetched. In a backlog it shows the transactions to come, which spares asking for another.
    view: Arc<View>,
    /// A transaction that was waited for in vain, and is not waited for again.
    invisible: u64,
    pub charset: Arc<Charset>,
    pub views: Views,
    fingerprint: Fingerprint,
}

impl Relations {
    pub async fn open(
        database: Arc<Database>,
        session: Arc<Session>,
        stored: HashMap<TableName, Definition>,
        attachments: &Attachments,
        view: Arc<View>,
    ) -> Result<Self> {
        let charset = database.charset(&session).await?;
        let views = Views::open(&database, &session, attachments).await?;
        let (known, places, types, fingerprint) = Default::default();
        Ok(Self { database, session, stored, known, places, types, view, invisible: 0, charset, views, fingerprint })
    }

    #[inline]
    pub fn get(&mut self, place: usize) -> &mut Relation {
        &mut self.known[place]
    }

    pub fn announce(&mut self, subject: Subject, layout: Layout) -> usize {
        let captured = catalog::is_captured(&self.database.selection, &layout.name);
        let place = *self.places.entry(subject).or_insert(self.known.len());
        let relation = Relation::new(layout, captured, self.charset.clone());
        match self.known.get_mut(place) {
            Some(known) => *known = relation,
            None => self.known.push(relation),
        }
        place
    }

    #[inline]
    pub fn find(&mut self, subject: &Subject) -> Result<usize> {
        match (self.places.get(subject), subject) {
            (Some(&place), _) => Ok(place),
            (None, Subject::Oid(oid)) => {
                Err(Error::undecodable(format_args!("a change of the undescribed table {oid}")))
            }
            (None, Subject::Name(printed)) => {
                let name = decoderbufs::table_name(printed)?;
                let layout = Layout { oid: None, name, identity: None, columns: Vec::new(), partial: true };
                // A copy, since the name shares the network buffer.
                Ok(self.announce(Subject::Name(Bytes::copy_from_slice(printed)), layout))
            }
        }
    }

    /// Has all tables looked up again after DDL that a plugin without `Relation` messages does not show.
    #[inline]
    pub async fn notice_ddl(&mut self, place: usize, xid: u64) -> Result<()> {
        if self.known[place].captured && !self.fingerprint.covers(xid) {
            Box::pin(self.await_visibility(xid)).await?;
            if Box::pin(self.fingerprint.renew(&self.session, xid)).await? {
                self.known.iter_mut().for_each(|relation| relation.valid_until = 0);
            }
        }
        Ok(())
    }

    /// Whether a row of the transaction `xid` is a materialized view's. Either kind may take the other's name and
    /// columns, so a view and a table that looks like one are asked about again as the log moves on.
    pub async fn is_view(&mut self, place: usize, row: &decoderbufs::Row, xid: u64, batch: &mut Batch) -> Result<bool> {
        let relation = &self.known[place];
        let (asked_in, was_view) = relation.view_in;
        if !relation.captured || !row.may_be_of_view() {
            return Ok(false);
        }
        let partial = self.database.settings.plugin == Plugin::Wal2json && row.kind() != Operation::Insert;
        if asked_in == xid {
            return Ok(was_view);
        }
        let has_key = !relation.definition.table.key.is_empty() && !row.is_blank();
        let is_table = !was_view && has_key || relation.table_in.as_ref().is_some_and(|view| view.sees(xid));
        if is_table && row.fits(&relation.layout.columns, partial) {
            return Ok(false);
        }
        let name = relation.layout.name.clone();
        let stored = self.stored.get(&name).map(|stored| stored.oid);
        Box::pin(self.await_visibility(xid)).await?;
        let holder = Box::pin(self.views.holder(&self.session, &name, xid, stored.is_some())).await?;
        let is_view = holder == Holder::View;
        self.known[place].table_in = (holder == Holder::Table).then(|| self.view.clone());
        if let Some(oid) = stored.filter(|_| is_view) {
            self.forget(&name, oid, batch);
            self.known[place].valid_until = 0;
        }
        self.known[place].view_in = (xid, is_view);
        Ok(is_view)
    }

    /// Works out the table's definition for the transaction `xid`.
    pub async fn look_up(&mut self, place: usize, xid: u64, batch: &mut Batch) -> Result<()> {
        let visible = self.await_visibility(xid).await?;
        let (session, relation) = (&*self.session, &mut self.known[place]);
        let layout = &mut relation.layout;
        let oid = match layout.oid {
            Some(oid) => Some(oid),
            None => catalog::find(session, &layout.name).await?,
        };
        let today = catalog::describe(session, &mut self.types, oid.as_slice(), None).await?.pop();
        let stored = self.stored.get(&layout.name).filter(|stored| layout.oid.is_none_or(|oid| oid == stored.oid));
        if today.as_ref().is_some_and(|today| today.writers().any(|xid| self.view.widen(xid) >= self.view.horizon)) {
            self.view = current_view(session).await?.into();
        }
        let evidence = Evidence { stored, today: today.as_ref(), xid, view: &self.view };
        evidence.complete(layout);
        let types = self.types.look_up(session, layout.columns.iter().map(|column| column.type_oid).collect()).await?;
        let definition = evidence.resolve(layout, &types);
        relation.valid_until = if visible { evidence.valid_until().unwrap_or(u64::MAX) } else { xid + 1 };
        if let Some(today) = today.as_ref().filter(|_| evidence.valid_until().is_none()) {
            coverage::check_key(&self.database, &definition, today)?;
        }
        if let Some(warning) = coverage::shortfall(&definition, today.as_ref()) {
            self.database.warn_once(warning);
        }
        self.define(place, definition, batch)
    }

    /// A commit is in the log a moment before it is visible, and its DDL with it.
    async fn await_visibility(&mut self, xid: u64) -> Result<bool> {
        let deadline = Instant::now() + VISIBILITY_WAIT;
        while !self.view.sees(xid) {
            self.view = current_view(&self.session).await?.into();
            if self.view.sees(xid) {
                break;
            }
            if self.invisible == xid || Instant::now() >= deadline {
                self.invisible = xid;
                return Ok(false);
            }
            sleep(Duration::from_millis(2)).await;
        }
        Ok(true)
    }

    /// Makes the definition admit a row that contradicts it: the row is the better witness.
    pub fn admit(&mut self, place: usize, row: RowId, batch: &mut Batch) -> Result<()> {
        let mut definition = self.known[place].definition.clone();
        let table = Arc::make_mut(&mut definition.table);
        for (column, value) in table.columns.iter_mut().zip(batch.rows.row(row).iter()) {
            if value == Value::Null && !column.nullable {
                (column.nullable, column.default) = (true, None);
            }
            while let Some((label, labels)) = new_label(&column.kind, value).zip(labels_mut(&mut column.kind)) {
                labels.push(label.into());
            }
        }
        for unique in [&mut table.key, &mut table.identity] {
            if unique.iter().any(|&index| table.columns[index].nullable) {
                unique.clear();
            }
        }
        self.define(place, definition, batch)
    }

    /// Keeps the table's `Arc` if nothing changed, and has the definition stored if something did.
    fn define(&mut self, place: usize, mut definition: Definition, batch: &mut Batch) -> Result<()> {
        match self.stored.get(&definition.table.name) {
            Some(stored) if *stored == definition => definition = stored.clone(),
            _ => {
                batch.attachments.push(definition.attachment()?);
                self.stored.insert(definition.table.name.clone(), definition.clone());
            }
        }
        let is_enum = |kind: &Kind| labels_mut(&mut kind.clone()).is_some();
        let (relation, columns) = (&mut self.known[place], &definition.table.columns);
        relation.enum_columns = (0..columns.len()).filter(|&index| is_enum(&columns[index].kind)).collect();
        let read = self.database.selection.columns_to_read(&definition.table);
        relation.unread =
            columns.iter().zip(read).filter(|(_, read)| !read).map(|(column, _)| column.name.clone()).collect();
        relation.definition = definition;
        Ok(())
    }

    /// Removes the definition of a table that is gone, unless another has taken its name.
    pub fn forget(&mut self, name: &TableName, oid: u32, batch: &mut Batch) {
        if self.stored.get(name).is_some_and(|stored| stored.oid == oid) {
            self.stored.remove(name);
            batch.attachments.push(AttachmentChange { name: catalog::attachment_name(name), content: None });
        }
    }
}

pub async fn current_view(session: &Session) -> Result<View> {
    session.value("SELECT pg_catalog.pg_current_snapshot()").await
}
