//! Data whose constant parts are written already, in any notation.

use std::sync::Arc;

use super::{Data, Input, Node, Schema};
use crate::model::{Rows, Value};

/// How values and the structs around them are spelt.
pub trait Notation: Copy {
    /// Whether the notation can show that value under that schema. If not, `out` is left in any state.
    #[must_use]
    fn value(self, schema: &Schema, value: Value<'_>, out: &mut Vec<u8>) -> bool;

    fn open_struct(self, schema: &Schema, out: &mut Vec<u8>);

    /// What comes before the value of the `index`-th field.
    fn open_field(self, index: usize, name: &str, out: &mut Vec<u8>);

    fn close_struct(self, out: &mut Vec<u8>);
}

/// Bytes, with the places in them where a leaf's value goes.
#[derive(Default)]
struct Script {
    bytes: Vec<u8>,
    /// An offset in `bytes` and the index of a leaf.
    gaps: Vec<(usize, usize)>,
    /// Whether a value among the bytes could not be shown.
    is_spoilt: bool,
}

pub struct Template<L, N> {
    notation: N,
    leaves: Vec<(L, Arc<Schema>)>,
    script: Script,
    /// The script with the steady leaves of `settled_epoch` filled in: most of `source`, and the clock.
    settled: Script,
    settled_epoch: u64,
    last_epoch: u64,
}

impl<L: Clone, N: Notation> Template<L, N> {
    /// `tail` follows the data in every record.
    pub fn compile(notation: N, data: &Data<L>, tail: &[u8]) -> Self {
        let (script, settled) = Default::default();
        let mut template = Self { notation, leaves: Vec::new(), script, settled, settled_epoch: 0, last_epoch: 0 };
        template.add(&data.schema, &data.node);
        template.script.bytes.extend_from_slice(tail);
        template.script.bytes.shrink_to_fit();
        template
    }

    fn add(&mut self, schema: &Arc<Schema>, node: &Node<L>) {
        let (notation, Script { bytes, gaps, is_spoilt }) = (self.notation, &mut self.script);
        match node {
            Node::Null => *is_spoilt |= !notation.value(schema, Value::Null, bytes),
            Node::Constant(constant) => *is_spoilt |= !notation.value(schema, constant.get(), bytes),
            Node::Leaf(leaf) => {
                gaps.push((bytes.len(), self.leaves.len()));
                self.leaves.push((leaf.clone(), schema.clone()));
            }
            Node::Struct(nodes) => {
                notation.open_struct(schema, bytes);
                for (index, (field, node)) in schema.fields().iter().zip(nodes).enumerate() {
                    notation.open_field(index, &field.name, &mut self.script.bytes);
                    self.add(&field.schema, node);
                }
                notation.close_struct(&mut self.script.bytes);
            }
        }
    }

    /// Whether the notation could show every value.
    pub fn write<I: Input<L>>(&mut self, input: &I, scratch: &mut Rows, out: &mut Vec<u8>) -> bool {
        // Settling pays from an epoch's second record on, which a one-row transaction never has.
        let epoch = input.epoch();
        if self.last_epoch == epoch && self.settled_epoch != epoch {
            self.settle(input, scratch);
        }
        self.last_epoch = epoch;
        let script = if self.settled_epoch == epoch { &self.settled } else { &self.script };
        let (mut done, mut fits) = (0, !script.is_spoilt);
        for &(gap, index) in &script.gaps {
            copy_start(&script.bytes[done..], gap - done, out);
            done = gap;
            let (leaf, schema) = &self.leaves[index];
            fits &= self.notation.value(schema, input.read(leaf, scratch), out);
        }
        out.extend_from_slice(&script.bytes[done..]);
        fits
    }

    fn settle<I: Input<L>>(&mut self, input: &I, scratch: &mut Rows) {
        let Script { bytes, gaps, is_spoilt } = &mut self.settled;
        bytes.clear();
        gaps.clear();
        *is_spoilt = self.script.is_spoilt;
        let mut done = 0;
        for &(gap, index) in &self.script.gaps {
            bytes.extend_from_slice(&self.script.bytes[done..gap]);
            done = gap;
            match &self.leaves[index] {
                (leaf, schema) if I::is_steady(leaf) => {
                    *is_spoilt |= !self.notation.value(schema, input.read(leaf, scratch), bytes);
                }
                _ => gaps.push((bytes.len(), index)),
            }
        }
        bytes.extend_from_slice(&self.script.bytes[done..]);
        self.settled_epoch = input.epoch();
    }
}

/// Most pieces are a field's name. Copying a fixed size and cutting it back takes two instructions instead of a call.
#[inline(always)]
fn copy_start(bytes: &[u8], length: usize, out: &mut Vec<u8>) {
    match bytes.first_chunk::<32>() {
        Some(chunk) if length <= chunk.len() => {
            let end = out.len() + length;
            out.extend_from_slice(chunk);
            out.truncate(end);
        }
        _ => out.extend_from_slice(&bytes[..length]),
    }
}
