//! A key's or value's bytes with the constant parts rendered once, so that a record writes only its leaves.

use std::sync::Arc;

use super::{Data, Input, Node, Schema};
use crate::model::{Rows, Value};

/// An encoding of values and of the structs around them: JSON, or Avro's binary.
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
struct Segments {
    bytes: Vec<u8>,
    /// An offset in `bytes` and the index of a leaf.
    gaps: Vec<(usize, usize)>,
    /// The notation could not encode one of the values in `bytes`.
    has_unfit_value: bool,
}

pub struct Prerendered<L, N> {
    notation: N,
    leaves: Vec<(L, Arc<Schema>)>,
    segments: Segments,
    /// `segments` with the per-epoch leaves of `rendered_epoch` filled in too: most of `source`, and the clock.
    epoch_segments: Segments,
    rendered_epoch: u64,
    last_epoch: u64,
}

impl<L: Clone, N: Notation> Prerendered<L, N> {
    /// `tail` follows the data in every record.
    pub fn compile(notation: N, data: &Data<L>, tail: &[u8]) -> Self {
        let mut prerendered = Self {
            notation,
            leaves: Vec::new(),
            segments: Segments::default(),
            epoch_segments: Segments::default(),
            rendered_epoch: 0,
            last_epoch: 0,
        };
        prerendered.add(&data.schema, &data.node);
        prerendered.segments.bytes.extend_from_slice(tail);
        prerendered.segments.bytes.shrink_to_fit();
        prerendered
    }

    fn add(&mut self, schema: &Arc<Schema>, node: &Node<L>) {
        let notation = self.notation;
        let Segments { bytes, gaps, has_unfit_value } = &mut self.segments;
        match node {
            Node::Null => *has_unfit_value |= !notation.value(schema, Value::Null, bytes),
            Node::Constant(constant) => *has_unfit_value |= !notation.value(schema, constant.get(), bytes),
            Node::Leaf(leaf) => {
                gaps.push((bytes.len(), self.leaves.len()));
                self.leaves.push((leaf.clone(), schema.clone()));
            }
            Node::Struct(nodes) => {
                notation.open_struct(schema, bytes);
                for (index, (field, node)) in schema.fields().iter().zip(nodes).enumerate() {
                    notation.open_field(index, &field.name, &mut self.segments.bytes);
                    self.add(&field.schema, node);
                }
                notation.close_struct(&mut self.segments.bytes);
            }
        }
    }

    /// Appends one record's bytes, and tells whether the notation could encode every value.
    pub fn write<I: Input<L>>(&mut self, input: &I, scratch: &mut Rows, out: &mut Vec<u8>) -> bool {
        // Rendering an epoch pays from its second record on, which a one-row transaction never has.
        let epoch = input.epoch();
        if self.last_epoch == epoch && self.rendered_epoch != epoch {
            self.render_epoch(input, scratch);
        }
        self.last_epoch = epoch;
        let segments = if self.rendered_epoch == epoch { &self.epoch_segments } else { &self.segments };
        let mut done = 0;
        let mut fits = !segments.has_unfit_value;
        for &(gap, index) in &segments.gaps {
            copy_start(&segments.bytes[done..], gap - done, out);
            done = gap;
            let (leaf, schema) = &self.leaves[index];
            fits &= self.notation.value(schema, input.read(leaf, scratch), out);
        }
        out.extend_from_slice(&segments.bytes[done..]);
        fits
    }

    fn render_epoch<I: Input<L>>(&mut self, input: &I, scratch: &mut Rows) {
        let Segments { bytes, gaps, has_unfit_value } = &mut self.epoch_segments;
        bytes.clear();
        gaps.clear();
        *has_unfit_value = self.segments.has_unfit_value;
        let mut done = 0;
        for &(gap, index) in &self.segments.gaps {
            bytes.extend_from_slice(&self.segments.bytes[done..gap]);
            done = gap;
            match &self.leaves[index] {
                (leaf, schema) if I::is_per_epoch(leaf) => {
                    *has_unfit_value |= !self.notation.value(schema, input.read(leaf, scratch), bytes);
                }
                _ => gaps.push((bytes.len(), index)),
            }
        }
        bytes.extend_from_slice(&self.segments.bytes[done..]);
        self.rendered_epoch = input.epoch();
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
