//! All that is decided once for a version of a table.

use std::sync::{Arc, Weak};

use foldhash::HashMap;

use super::column::{ColumnPlan, Columns, unfit};
use super::compiled::{Commons, CompiledRecords, Publisher};
use super::context::{Image, Leaf, RowContext};
use super::envelope::{Layout, Path};
use super::naming;
use super::template::{Data, Node, RecordTemplate};
use crate::model::{Error, Records, Result, Row, Rows, Table, TableName};
use crate::monitor::Counts;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Op {
    Read,
    Incremental,
    Create,
    Update,
    Delete,
    Tombstone,
    Truncate,
}

impl Op {
    /// Its place in [`Counts`].
    pub fn counted_as(self) -> usize {
        match self {
            Self::Read | Self::Incremental => 0,
            Self::Create => 1,
            Self::Update => 2,
            Self::Delete => 3,
            Self::Tombstone => 4,
            Self::Truncate => 5,
        }
    }
}

/// All that a table's records can differ in, but for their values.
#[derive(Clone, Copy, PartialEq)]
struct Shape {
    op: Op,
    has_before: bool,
    has_key: bool,
    is_key_change: bool,
    is_counted: bool,
}

/// The plans by the address of their table. A weak reference keeps the address from being given out again.
#[derive(Default)]
pub struct Plans {
    plans: HashMap<usize, (Weak<Table>, Box<TablePlan>)>,
    columns: Columns,
    sweep_at: usize,
    /// The plans that were used since the counts were last taken, and the counts of those that are gone.
    used: Vec<usize>,
    swept: Vec<(Arc<str>, Counts)>,
}

impl Plans {
    #[inline]
    pub fn get(&mut self, table: &Arc<Table>, layout: &Layout) -> &mut TablePlan {
        if self.plans.len() > self.sweep_at {
            let gone = self.plans.extract_if(|_, (table, _)| table.strong_count() == 0);
            self.swept
                .extend(gone.filter(|(_, (_, plan))| plan.is_used).map(|(_, (_, plan))| (plan.label, plan.counts)));
            self.columns.forget_unused();
            self.sweep_at = 16 + self.plans.len() * 3 / 2;
        }
        let entry = self.plans.entry(Arc::as_ptr(table).addr());
        let (_, plan) =
            entry.or_insert_with(|| (Arc::downgrade(table), TablePlan::new(table, layout, &mut self.columns).into()));
        if !std::mem::replace(&mut plan.is_used, true) {
            self.used.push(Arc::as_ptr(table).addr());
        }
        plan
    }

    /// The records that each table has made since the last call.
    pub fn take_counts(&mut self) -> impl Iterator<Item = (Arc<str>, Counts)> {
        let used = self.used.drain(..).filter_map(|address| {
            let (_, plan) = self.plans.get_mut(&address)?;
            plan.is_used = false;
            Some((plan.label.clone(), std::mem::take(&mut plan.counts)))
        });
        used.chain(self.swept.drain(..))
    }

    #[cfg(test)]
    pub fn len(&self) -> usize {
        self.plans.len()
    }
}

pub struct TablePlan {
    /// `schema.table`.
    pub label: Arc<str>,
    outline: Outline,
    compiled_records: Vec<(Shape, CompiledRecords)>,
    commons: Commons,
    has_warned_of_key: bool,
    counts: Counts,
    is_used: bool,
}

struct Outline {
    table: Weak<Table>,
    name: TableName,
    topic: String,
    key: Vec<Arc<ColumnPlan>>,
    /// Why the table can have no records under this config.
    refusal: Option<Error>,
    /// The name and value of a further key field, where the naming strategy merges tables.
    identifier: Option<(String, String)>,
    columns: Vec<Arc<ColumnPlan>>,
    /// The columns of streamed records, where their source types may not be a snapshot's.
    announced: Option<Vec<Arc<ColumnPlan>>>,
}

impl TablePlan {
    fn new(table: &Arc<Table>, layout: &Layout, shared: &mut Columns) -> Self {
        let (selection, topics) = (&layout.connector.selection, &layout.settings.topics);
        let (spelt, topic) = naming::topic(&layout.connector.topic_prefix, topics, &table.name);
        let reroute = topics.reroute.as_ref();
        let merged = reroute.and_then(|reroute| reroute.topic.apply(&topic)).filter(|topic| !topic.is_empty());
        let mut published = |is_announced: bool| -> Vec<_> {
            (0..table.columns.len())
                .filter(|&index| selection.captures_column(table, &table.columns[index].name))
                .filter_map(|index| ColumnPlan::in_value(table, index, is_announced, layout))
                .map(|plan| shared.share(plan))
                .collect()
        };
        let columns = published(false);
        let announced = layout.settings.columns.shows_announced_types.then(|| published(true));
        let key = selection.key_columns(table).into_iter().map(|index| ColumnPlan::in_key(table, index, layout));
        let key = key.map(|plan| Ok(shared.share(plan?))).collect::<Result<Vec<_>>>();
        let outline = Outline {
            table: Arc::downgrade(table),
            name: table.name.clone(),
            topic: merged.unwrap_or(topic),
            refusal: key.as_ref().err().cloned(),
            key: key.unwrap_or_default(),
            identifier: reroute.and_then(|reroute| Some((reroute.key_field.clone()?, reroute.identify(&spelt)))),
            columns,
            announced,
        };
        let label = table.name.to_string().into();
        Self {
            label,
            outline,
            compiled_records: Vec::new(),
            commons: Commons::default(),
            has_warned_of_key: false,
            counts: Counts::default(),
            is_used: false,
        }
    }

    #[inline]
    fn knows_key(&self, row: Row<'_>) -> bool {
        self.outline.key.iter().all(|column| row.get(column.index).is_known())
    }

    /// An old row that lacks the key, as under `REPLICA IDENTITY USING INDEX`, shows no change of it.
    #[inline]
    pub fn is_key_change(&self, before: Row<'_>, after: Row<'_>, scratch: &mut [Rows; 2]) -> bool {
        self.outline.key.iter().any(|column| !column.is_same(before, after, scratch))
            && self.knows_key(before)
            && self.knows_key(after)
    }

    pub fn is_unchanged(&self, before: Row<'_>, after: Row<'_>, scratch: &mut [Rows; 2]) -> bool {
        self.outline.columns.iter().all(|column| column.is_same(before, after, scratch))
    }

    /// Appends one record. A key change has both rows in `context`, for its headers.
    #[inline]
    pub fn publish(
        &mut self,
        op: Op,
        is_key_change: bool,
        context: &RowContext<'_>,
        (layout, publisher): (&Layout, &mut Publisher),
        out: &mut Records,
    ) -> Result<()> {
        let keyed_row = if matches!(op, Op::Delete | Op::Tombstone) { context.before } else { context.after };
        let has_key = keyed_row.is_some_and(|row| self.knows_key(row));
        if !has_key && op != Op::Truncate && !self.outline.key.is_empty() {
            self.miss_key(context.marker.is_some(), layout)?;
        }
        let shape =
            Shape { op, has_before: context.before.is_some(), has_key, is_key_change, is_counted: context.order.0 > 0 };
        let index = self.compiled_records.iter().position(|(known, _)| *known == shape).unwrap_or_else(|| {
            self.compiled_records.push((shape, CompiledRecords::default()));
            self.compiled_records.len() - 1
        });
        let before = out.len();
        let context = &RowContext { table: &self.label, ..*context };
        let outcome = publisher.publish(
            &mut self.compiled_records[index].1,
            &mut self.commons,
            || self.outline.template(shape, layout),
            context,
            out,
        );
        if let Some(loss) = layout.losses.take()
            && let Some(table) = self.outline.table.upgrade()
        {
            return Err(unfit::error(&loss, &table, &self.outline.key, keyed_row, layout));
        }
        outcome?;
        self.counts[op.counted_as()] += (out.len() - before) as u64;
        Ok(())
    }

    /// The record of a row that has its key, before any transform.
    pub fn template(&self, op: Op, layout: &Layout) -> Result<RecordTemplate> {
        let has_before = matches!(op, Op::Delete | Op::Tombstone);
        self.outline.template(Shape { op, has_before, has_key: true, is_key_change: false, is_counted: false }, layout)
    }

    /// A record with a null key cannot replace or delete an earlier one.
    #[cold]
    fn miss_key(&mut self, in_snapshot: bool, layout: &Layout) -> Result<()> {
        let Some(table) = self.outline.table.upgrade() else { return Ok(()) };
        if layout.settings.values.stop_on_unfit {
            return Err(unfit::missing_key(&table, &self.outline.key, in_snapshot));
        }
        if !std::mem::replace(&mut self.has_warned_of_key, true) {
            tracing::warn!(
                "a row of {} came without the columns of its key, so its record has a null key and cannot replace or \
                 delete an earlier one. Have the log carry them (REPLICA IDENTITY FULL), or set message.key.columns \
                 to columns that it does carry",
                self.label
            );
        }
        Ok(())
    }
}

impl Outline {
    fn template(&self, shape: Shape, layout: &Layout) -> Result<RecordTemplate> {
        self.refusal.clone().map_or(Ok(()), Err)?;
        let (code, path) = match shape.op {
            Op::Read => ("r", Path::Snapshot),
            Op::Incremental => ("r", Path::Incremental),
            Op::Create => ("c", Path::Rows),
            Op::Update => ("u", Path::Rows),
            Op::Delete | Op::Tombstone => ("d", Path::Rows),
            Op::Truncate => ("t", Path::Statement),
        };
        let columns = self.announced.as_ref().filter(|_| code != "r").unwrap_or(&self.columns);
        let row = |image, is_present| -> Result<_> {
            let row = Data::distinct(fields(columns, image))
                .map_err(|error| error.during(format_args!("making a record of {}", self.name)))?
                .named(layout.schema_name(&format!("{}.Value", self.topic)), None)
                .optional();
            Ok(if is_present { row } else { row.null() })
        };
        let parts = [
            row(Image::Before, shape.has_before && shape.op != Op::Create)?,
            row(Image::After, !matches!(code, "d" | "t"))?,
            layout.source(path, Node::text(&self.name.namespace), Node::text(&self.name.name)),
            layout.transaction(shape.is_counted),
        ];
        let envelope = layout.envelope(&self.topic, parts, code);

        let (own, other, header) = match code {
            "d" => (Image::Before, Image::After, "__debezium.newkey"),
            _ => (Image::After, Image::Before, "__debezium.oldkey"),
        };
        let mut template =
            RecordTemplate::new(&self.topic, self.key(own, layout)?.filter(|_| shape.has_key), Some(envelope));
        if shape.is_key_change {
            template.headers.extend(self.key(other, layout)?.map(|key| (header.into(), key)));
        }
        template.headers.extend_from_slice(&layout.context_headers);
        if shape.op == Op::Tombstone {
            template.deleted = template.value.take();
        }
        Ok(template)
    }

    fn key(&self, image: Image, layout: &Layout) -> Result<Option<Data>> {
        let mut fields = fields(&self.key, image);
        fields.extend(self.identifier.iter().map(|(name, value)| (name.clone(), Data::text(value))));
        let name = layout.schema_name(&format!("{}.Key", self.topic));
        (!fields.is_empty()).then(|| Ok(Data::distinct(fields)?.named(name, None))).transpose()
    }
}

fn fields(columns: &[Arc<ColumnPlan>], image: Image) -> Vec<(String, Data)> {
    let field = |column: &Arc<ColumnPlan>| {
        (column.field.clone(), Data::new(column.schema.clone(), Node::Leaf(Leaf::Column(image, column.clone()))))
    };
    columns.iter().map(field).collect()
}
