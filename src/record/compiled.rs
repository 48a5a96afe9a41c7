//! Drafts, transformed and compiled: what is kept so that a record costs only its values.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;

use super::context::{Leaf, RowContext};
use super::flat;
use super::probe::{Probe, Question};
use super::template::{Data, Node, RecordTemplate};
use super::transform::Chain;
use crate::config::record::{Converter, RecordSettings};
use crate::format::{Input, Writer};
use crate::model::{Records, Result, Rows, Value};

/// How many recipes one draft may have before they are forgotten, since rows decide their number.
const MOST_RECIPES: usize = 512;

/// All that has been made of one draft. There are several recipes where a transform looked at the row.
#[derive(Default)]
pub struct CompiledRecords {
    root: Choice,
    count: usize,
}

#[derive(Default)]
enum Choice {
    #[default]
    Unknown,
    Dropped,
    Made(Box<CompiledRecord>),
    Depends(Box<(Question, HashMap<Vec<u8>, Choice>)>),
}

impl Choice {
    fn learn(&mut self, mut trail: impl Iterator<Item = (Question, Vec<u8>)>, outcome: Self) {
        let Some((question, answer)) = trail.next() else { return *self = outcome };
        if !matches!(self, Self::Depends(_)) {
            *self = Self::Depends(Box::new((question, HashMap::default())));
        }
        if let Self::Depends(branch) = self {
            branch.1.entry(answer).or_default().learn(trail, outcome);
        }
    }
}

struct CompiledRecord {
    topic: Arc<str>,
    key: Option<Writer<Leaf>>,
    value: Option<Writer<Leaf>>,
    /// The headers' names and constant values.
    header_bytes: Vec<u8>,
    /// The epoch in which `header_bytes` last went to the output, and where: that epoch's records share them.
    placed: (u64, usize),
    headers: Vec<(Range<usize>, HeaderValue)>,
    partition: Node,
    timestamp: Node,
}

enum HeaderValue {
    Constant(Option<Range<usize>>),
    Varying(Box<Writer<Leaf>>),
}

impl CompiledRecord {
    fn write(&mut self, context: &RowContext<'_>, scratch: &mut Rows, out: &mut Records) -> Result<()> {
        let key = write_part(&mut self.key, context, scratch, out)?;
        let value = write_part(&mut self.value, context, scratch, out)?;
        if self.placed.0 != context.epoch {
            self.placed = (context.epoch, out.append(&self.header_bytes).start);
        }
        let placed = |range: &Range<usize>| self.placed.1 + range.start..self.placed.1 + range.end;
        for (name, value) in &mut self.headers {
            let value = match value {
                HeaderValue::Constant(range) => range.as_ref().map(placed),
                HeaderValue::Varying(writer) => writer.write(context, scratch, out.buffer())?,
            };
            out.push_header(placed(name), value);
        }
        out.push(&self.topic, key, value);
        if !matches!((&self.partition, &self.timestamp), (Node::Null, Node::Null)) {
            let partition = number(&self.partition, context, scratch).and_then(|number| number.try_into().ok());
            out.place_last(partition, number(&self.timestamp, context, scratch));
        }
        Ok(())
    }
}

#[inline]
fn write_part(
    writer: &mut Option<Writer<Leaf>>,
    context: &RowContext<'_>,
    scratch: &mut Rows,
    out: &mut Records,
) -> Result<Option<Range<usize>>> {
    let Some(writer) = writer else { return Ok(None) };
    let part = writer.write(context, scratch, out.buffer())?;
    if let (Some(subject), Some(part)) = (writer.unregistered(), &part) {
        out.note_blank(part.start, subject);
    }
    Ok(part)
}

fn number(node: &Node, context: &RowContext<'_>, scratch: &mut Rows) -> Option<i64> {
    let value = match node {
        Node::Constant(constant) => constant.get(),
        Node::Leaf(leaf) => context.read(leaf, scratch),
        Node::Null | Node::Struct(_) => Value::Null,
    };
    if let Value::Int(number) = value { Some(number) } else { None }
}

/// What the recipes of one table have in common.
#[derive(Default)]
pub struct Commons {
    topic: Option<Arc<str>>,
    schemas: Vec<Arc<[u8]>>,
}

pub struct Publisher {
    settings: Arc<RecordSettings>,
    chain: Chain,
    scratch: Rows,
    answer: Vec<u8>,
}

impl Publisher {
    pub fn new(settings: Arc<RecordSettings>) -> Self {
        Self { chain: Chain::new(&settings), settings, scratch: Rows::default(), answer: Vec::new() }
    }

    /// Appends the record, unless a transform drops it. `template` must give the same for the same `compiled_records`.
    #[inline]
    pub fn publish(
        &mut self,
        compiled_records: &mut CompiledRecords,
        commons: &mut Commons,
        template: impl FnOnce() -> Result<RecordTemplate>,
        context: &RowContext<'_>,
        out: &mut Records,
    ) -> Result<()> {
        if self.follow(&mut compiled_records.root, context, out)? {
            return Ok(());
        }
        self.learn(compiled_records, commons, template()?, context, out)
    }

    /// Fails where no row could make a record of this draft. `context` has none.
    pub fn check(&mut self, template: RecordTemplate, context: &RowContext<'_>) -> Result<()> {
        let doing = format!("making a record for topic {}", template.topic);
        let mut probe = Probe::new(context, &mut self.scratch);
        let transformed = Chain::new(&self.settings).apply(&self.settings.transforms, template, &mut probe);
        if !probe.trail.is_empty() {
            return Ok(());
        }
        let compile = |template| self.compile(template, &mut Commons::default(), context);
        transformed
            .and_then(|template| template.map(compile).transpose())
            .map(drop)
            .map_err(|error| error.during(doing))
    }

    /// Whether the choice was known.
    fn follow(&mut self, choice: &mut Choice, context: &RowContext<'_>, out: &mut Records) -> Result<bool> {
        match choice {
            Choice::Made(compiled) => compiled.write(context, &mut self.scratch, out)?,
            Choice::Dropped => {}
            Choice::Unknown => return Ok(false),
            Choice::Depends(branch) => {
                self.answer.clear();
                branch.0.answer(context, &mut self.scratch, &mut self.answer);
                return branch.1.get_mut(&self.answer).map_or(Ok(false), |choice| self.follow(choice, context, out));
            }
        }
        Ok(true)
    }

    #[cold]
    fn learn(
        &mut self,
        compiled_records: &mut CompiledRecords,
        commons: &mut Commons,
        template: RecordTemplate,
        context: &RowContext<'_>,
        out: &mut Records,
    ) -> Result<()> {
        let doing = format!("making a record for topic {}", template.topic);
        let mut probe = Probe::new(context, &mut self.scratch);
        let transformed = self.chain.apply(&self.settings.transforms, template, &mut probe);
        let trail = probe.trail;
        let compiled = transformed
            .and_then(|template| template.map(|template| self.compile(template, commons, context)).transpose());
        let mut outcome = compiled.map_err(|error| error.during(doing))?.map_or(Choice::Dropped, Choice::Made);
        self.follow(&mut outcome, context, out)?;
        if compiled_records.count == MOST_RECIPES {
            *compiled_records = CompiledRecords::default();
        }
        compiled_records.count += 1;
        compiled_records.root.learn(trail.into_iter(), outcome);
        Ok(())
    }

    fn compile(
        &mut self,
        template: RecordTemplate,
        commons: &mut Commons,
        context: &RowContext<'_>,
    ) -> Result<Box<CompiledRecord>> {
        let mut compile = |converter: &Converter, data: Data| -> Result<_> {
            if let Converter::Flat(flat_format) = converter
                && let Some(message) = flat::lay_out(*flat_format, &data)
            {
                return Ok(Writer::flat(message));
            }
            let mut writer = Writer::compile(converter, &data, &template.topic)?;
            writer.share_schema(&mut commons.schemas);
            Ok(writer)
        };
        let key = template.key.map(|key| compile(&self.settings.key_converter, key)).transpose()?;
        let value = template.value.map(|value| compile(&self.settings.value_converter, value)).transpose()?;

        let (mut header_bytes, mut headers) = (Vec::new(), Vec::new());
        for (name, data) in template.headers {
            let start = header_bytes.len();
            header_bytes.extend_from_slice(name.as_bytes());
            let mut writer = Writer::compile(&self.settings.header_converter, &data, &template.topic)?;
            let value = if data.node.is_constant() {
                HeaderValue::Constant(writer.write(context, &mut self.scratch, &mut header_bytes)?)
            } else {
                HeaderValue::Varying(writer.into())
            };
            headers.push((start..start + name.len(), value));
        }

        // Sinks tell a run of one topic by its address.
        let known = commons.topic.take().filter(|known| **known == template.topic);
        let topic = commons.topic.insert(known.unwrap_or_else(|| template.topic.into())).clone();
        let (partition, timestamp) = (template.partition, template.timestamp);
        Ok(Box::new(CompiledRecord { topic, key, value, header_bytes, placed: (0, 0), headers, partition, timestamp }))
    }
}
