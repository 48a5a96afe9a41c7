//! Data compiled for one converter.

use std::ops::Range;
use std::sync::Arc;

use super::json::{self, Json};
use super::text::Style;
use super::{Data, Input, Node, Schema, Type, stage};
use crate::config::record::Converter;
use crate::model::{Error, Result, Rows, Value};

pub struct Writer<L>(Form<L>);

enum Form<L> {
    Json(Template<L>),
    /// The other converters leave out or look at a null, so they take the value whole.
    Whole {
        data: Data<L>,
        style: Option<Style>,
        gathered: Box<Rows>,
    },
}

impl<L: Clone> Writer<L> {
    pub fn compile(converter: &Converter, data: &Data<L>) -> Result<Self> {
        let style = match converter {
            &Converter::Json { schemas, replace_null, numeric_decimals } => {
                return Ok(Self(Form::Json(Template::compile(Json { replace_null, numeric_decimals }, schemas, data))));
            }
            Converter::String => Some(Style::ToString),
            Converter::Header => Some(Style::Header),
            Converter::Bytes { .. } if data.schema.kind == Type::Bytes => None,
            Converter::Bytes { otherwise: Some(converter) } => return Self::compile(converter, data),
            Converter::Bytes { otherwise: None } => {
                return Err(Error::fatal(
                    format!("ByteArrayConverter takes only bytes, and was given a {}", json::type_name(&data.schema)),
                    "Use another converter, or BinaryDataConverter with a delegate.converter.type for such records",
                ));
            }
        };
        Ok(Self(Form::Whole { data: data.clone(), style, gathered: Box::default() }))
    }

    /// Keeps one copy of an embedded schema among the writers that are given the same `known`.
    pub fn share_schema(&mut self, known: &mut Vec<Arc<[u8]>>) {
        const KEPT: usize = 8;
        let Form::Json(Template { head: Some(head), .. }) = &mut self.0 else { return };
        match known.iter().find(|other| *other == head) {
            Some(other) => *head = other.clone(),
            None if known.len() < KEPT => known.push(head.clone()),
            None => {}
        }
    }

    /// Appends the bytes and says where they are; `None` is Kafka's null.
    #[inline]
    pub fn write(&mut self, input: &impl Input<L>, scratch: &mut Rows, out: &mut Vec<u8>) -> Option<Range<usize>> {
        let start = out.len();
        match &mut self.0 {
            Form::Json(template) => template.write(input, scratch, out),
            Form::Whole { data, style, gathered } => {
                let value = match &data.node {
                    Node::Leaf(leaf) => input.read(leaf, scratch),
                    node => stage(gathered, |gathered| node.gather(input, scratch, gathered)),
                };
                match (value, style) {
                    (Value::Bytes(bytes), None) => out.extend_from_slice(bytes),
                    (Value::Null, _) | (_, None) => return None,
                    (value, Some(style)) => style.write(&data.schema, value, out),
                }
            }
        }
        Some(start..out.len())
    }
}

/// Bytes, with the places in them where a leaf's value goes.
#[derive(Default)]
struct Script {
    bytes: Vec<u8>,
    /// An offset in `bytes` and the index of a leaf.
    gaps: Vec<(usize, usize)>,
}

/// JSON whose constant parts are written already.
struct Template<L> {
    json: Json,
    /// All that comes before the payload, where the schema is embedded.
    head: Option<Arc<[u8]>>,
    leaves: Vec<(L, Arc<Schema>)>,
    script: Script,
    /// The script with the steady leaves of `settled_epoch` filled in: most of `source`, and the clock.
    settled: Script,
    settled_epoch: u64,
    last_epoch: u64,
}

impl<L: Clone> Template<L> {
    fn compile(json: Json, schemas: bool, data: &Data<L>) -> Self {
        let head = schemas.then(|| {
            let mut head = b"{\"schema\":".to_vec();
            json.write_schema(&data.schema, &mut head);
            head.extend_from_slice(b",\"payload\":");
            head.into()
        });
        let (script, settled) = Default::default();
        let mut template = Self { json, head, leaves: Vec::new(), script, settled, settled_epoch: 0, last_epoch: 0 };
        template.add(&data.schema, &data.node);
        if schemas {
            template.script.bytes.push(b'}');
        }
        template.script.bytes.shrink_to_fit();
        template
    }

    fn add(&mut self, schema: &Arc<Schema>, node: &Node<L>) {
        match node {
            Node::Null => self.json.write(schema, Value::Null, &mut self.script.bytes),
            Node::Constant(constant) => self.json.write(schema, constant.get(), &mut self.script.bytes),
            Node::Leaf(leaf) => {
                self.script.gaps.push((self.script.bytes.len(), self.leaves.len()));
                self.leaves.push((leaf.clone(), schema.clone()));
            }
            Node::Struct(nodes) => {
                self.script.bytes.push(b'{');
                for (index, (field, node)) in schema.fields().iter().zip(nodes).enumerate() {
                    json::member(index, &field.name, &mut self.script.bytes);
                    self.add(&field.schema, node);
                }
                self.script.bytes.push(b'}');
            }
        }
    }

    fn write<I: Input<L>>(&mut self, input: &I, scratch: &mut Rows, out: &mut Vec<u8>) {
        // Settling pays from an epoch's second record on, which a one-row transaction never has.
        let epoch = input.epoch();
        if self.last_epoch == epoch && self.settled_epoch != epoch {
            self.settle(input, scratch);
        }
        self.last_epoch = epoch;
        let script = if self.settled_epoch == epoch { &self.settled } else { &self.script };
        if let Some(head) = &self.head {
            out.extend_from_slice(head);
        }
        let mut done = 0;
        for &(gap, index) in &script.gaps {
            out.extend_from_slice(&script.bytes[done..gap]);
            done = gap;
            let (leaf, schema) = &self.leaves[index];
            self.json.write(schema, input.read(leaf, scratch), out);
        }
        out.extend_from_slice(&script.bytes[done..]);
    }

    fn settle<I: Input<L>>(&mut self, input: &I, scratch: &mut Rows) {
        let Script { bytes, gaps } = &mut self.settled;
        bytes.clear();
        gaps.clear();
        let mut done = 0;
        for &(gap, index) in &self.script.gaps {
            bytes.extend_from_slice(&self.script.bytes[done..gap]);
            done = gap;
            match &self.leaves[index] {
                (leaf, schema) if I::is_steady(leaf) => self.json.write(schema, input.read(leaf, scratch), bytes),
                _ => gaps.push((bytes.len(), index)),
            }
        }
        bytes.extend_from_slice(&self.script.bytes[done..]);
        self.settled_epoch = input.epoch();
    }
}
