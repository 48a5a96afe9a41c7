//! Drafts, transformed and compiled: what is kept so that a record costs only its values.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;

use super::draft::{Data, Draft, Node};
use super::facts::{Facts, Leaf};
use super::flat;
use super::probe::{Probe, Question};
use super::transform::Chain;
use crate::config::record::{Converter, RecordSettings};
use crate::format::{Input, Writer};
use crate::model::{Records, Result, Rows, Value};

/// How many recipes one draft may have before they are forgotten, since rows decide their number.
const MOST_RECIPES: usize = 512;

/// All that has been made of one draft. There are several recipes where a transform looked at the row.
#[derive(Default)]
pub struct Recipes {
    root: Choice,
    count: usize,
}

#[derive(Default)]
enum Choice {
    #[default]
    Unknown,
    Dropped,
    Made(Box<Recipe>),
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

struct Recipe {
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

impl Recipe {
    fn write(&mut self, facts: &Facts<'_>, scratch: &mut Rows, out: &mut Records) -> Result<()> {
        let key = write_part(&mut self.key, facts, scratch, out)?;
        let value = write_part(&mut self.value, facts, scratch, out)?;
        if self.placed.0 != facts.epoch {
            self.placed = (facts.epoch, out.append(&self.header_bytes).start);
        }
        let placed = |range: &Range<usize>| self.placed.1 + range.start..self.placed.1 + range.end;
        for (name, value) in &mut self.headers {
            let value = match value {
                HeaderValue::Constant(range) => range.as_ref().map(placed),
                HeaderValue::Varying(writer) => writer.write(facts, scratch, out.buffer())?,
            };
            out.push_header(placed(name), value);
        }
        out.push(&self.topic, key, value);
        if !matches!((&self.partition, &self.timestamp), (Node::Null, Node::Null)) {
            let partition = number(&self.partition, facts, scratch).and_then(|number| number.try_into().ok());
            out.place_last(partition, number(&self.timestamp, facts, scratch));
        }
        Ok(())
    }
}

#[inline]
fn write_part(
    writer: &mut Option<Writer<Leaf>>,
    facts: &Facts<'_>,
    scratch: &mut Rows,
    out: &mut Records,
) -> Result<Option<Range<usize>>> {
    let Some(writer) = writer else { return Ok(None) };
    let part = writer.write(facts, scratch, out.buffer())?;
    if let (Some(subject), Some(part)) = (writer.unregistered(), &part) {
        out.note_blank(part.start, subject);
    }
    Ok(part)
}

fn number(node: &Node, facts: &Facts<'_>, scratch: &mut Rows) -> Option<i64> {
    let value = match node {
        Node::Constant(constant) => constant.get(),
        Node::Leaf(leaf) => facts.read(leaf, scratch),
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

    /// Appends the record, unless a transform drops it. `draft` must give the same for the same `recipes`.
    #[inline]
    pub fn publish(
        &mut self,
        recipes: &mut Recipes,
        commons: &mut Commons,
        draft: impl FnOnce() -> Result<Draft>,
        facts: &Facts<'_>,
        out: &mut Records,
    ) -> Result<()> {
        if self.follow(&mut recipes.root, facts, out)? {
            return Ok(());
        }
        self.learn(recipes, commons, draft()?, facts, out)
    }

    /// Fails where no row could make a record of this draft. `facts` has none.
    pub fn check(&mut self, draft: Draft, facts: &Facts<'_>) -> Result<()> {
        let doing = format!("making a record for topic {}", draft.topic);
        let mut probe = Probe::new(facts, &mut self.scratch);
        let transformed = Chain::new(&self.settings).apply(&self.settings.transforms, draft, &mut probe);
        if !probe.trail.is_empty() {
            return Ok(());
        }
        let compile = |draft| self.compile(draft, &mut Commons::default(), facts);
        transformed.and_then(|draft| draft.map(compile).transpose()).map(drop).map_err(|error| error.during(doing))
    }

    /// Whether the choice was known.
    fn follow(&mut self, choice: &mut Choice, facts: &Facts<'_>, out: &mut Records) -> Result<bool> {
        match choice {
            Choice::Made(recipe) => recipe.write(facts, &mut self.scratch, out)?,
            Choice::Dropped => {}
            Choice::Unknown => return Ok(false),
            Choice::Depends(branch) => {
                self.answer.clear();
                branch.0.answer(facts, &mut self.scratch, &mut self.answer);
                return branch.1.get_mut(&self.answer).map_or(Ok(false), |choice| self.follow(choice, facts, out));
            }
        }
        Ok(true)
    }

    #[cold]
    fn learn(
        &mut self,
        recipes: &mut Recipes,
        commons: &mut Commons,
        draft: Draft,
        facts: &Facts<'_>,
        out: &mut Records,
    ) -> Result<()> {
        let doing = format!("making a record for topic {}", draft.topic);
        let mut probe = Probe::new(facts, &mut self.scratch);
        let transformed = self.chain.apply(&self.settings.transforms, draft, &mut probe);
        let trail = probe.trail;
        let recipe = transformed.and_then(|draft| draft.map(|draft| self.compile(draft, commons, facts)).transpose());
        let mut outcome = recipe.map_err(|error| error.during(doing))?.map_or(Choice::Dropped, Choice::Made);
        self.follow(&mut outcome, facts, out)?;
        if recipes.count == MOST_RECIPES {
            *recipes = Recipes::default();
        }
        recipes.count += 1;
        recipes.root.learn(trail.into_iter(), outcome);
        Ok(())
    }

    fn compile(&mut self, draft: Draft, commons: &mut Commons, facts: &Facts<'_>) -> Result<Box<Recipe>> {
        let mut compile = |converter: &Converter, data: Data| -> Result<_> {
            if let Converter::Flat(dialect) = converter
                && let Some(message) = flat::lay_out(*dialect, &data)
            {
                return Ok(Writer::flat(message));
            }
            let mut writer = Writer::compile(converter, &data, &draft.topic)?;
            writer.share_schema(&mut commons.schemas);
            Ok(writer)
        };
        let key = draft.key.map(|key| compile(&self.settings.key_converter, key)).transpose()?;
        let value = draft.value.map(|value| compile(&self.settings.value_converter, value)).transpose()?;

        let (mut header_bytes, mut headers) = (Vec::new(), Vec::new());
        for (name, data) in draft.headers {
            let start = header_bytes.len();
            header_bytes.extend_from_slice(name.as_bytes());
            let mut writer = Writer::compile(&self.settings.header_converter, &data, &draft.topic)?;
            let value = if data.node.is_constant() {
                HeaderValue::Constant(writer.write(facts, &mut self.scratch, &mut header_bytes)?)
            } else {
                HeaderValue::Varying(writer.into())
            };
            headers.push((start..start + name.len(), value));
        }

        // Sinks tell a run of one topic by its address.
        let known = commons.topic.take().filter(|known| **known == draft.topic);
        let topic = commons.topic.insert(known.unwrap_or_else(|| draft.topic.into())).clone();
        let (partition, timestamp) = (draft.partition, draft.timestamp);
        Ok(Box::new(Recipe { topic, key, value, header_bytes, placed: (0, 0), headers, partition, timestamp }))
    }
}
