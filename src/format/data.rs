//! The description of a key, a value or a header: its schema, and where each of its values comes from.

use std::sync::Arc;

use super::{Constant, Field, Schema, Type};
use crate::model::{Rows, Value};

/// The values of one record. A leaf `L` names one of them.
pub trait Input<L> {
    fn read<'a>(&'a self, leaf: &'a L, scratch: &'a mut Rows) -> Value<'a>;

    /// Whether the leaf has the same value in all inputs of one epoch.
    fn is_per_epoch(leaf: &L) -> bool;

    /// Identifies a run of records that share their per-epoch leaves, such as the rows of a transaction. Never 0.
    fn epoch(&self) -> u64;
}

/// Where a value comes from.
#[derive(Clone, Debug)]
pub enum Node<L> {
    Null,
    Constant(Constant),
    Leaf(L),
    /// One node for each field of the schema.
    Struct(Vec<Node<L>>),
}

impl<L> Node<L> {
    pub fn text(text: &str) -> Self {
        Self::Constant(Constant::new(Value::Text(text)))
    }

    /// Pushes the node's whole value.
    pub fn gather(&self, input: &impl Input<L>, scratch: &mut Rows, out: &mut Rows) {
        match self {
            Self::Null => out.push(Value::Null),
            Self::Constant(constant) => out.push(constant.get()),
            Self::Leaf(leaf) => out.push(input.read(leaf, scratch)),
            Self::Struct(nodes) => {
                out.push_array_with(|out| nodes.iter().for_each(|node| node.gather(input, scratch, out)));
            }
        }
    }

    pub fn is_constant(&self) -> bool {
        match self {
            Self::Null | Self::Constant(_) => true,
            Self::Leaf(_) => false,
            Self::Struct(nodes) => nodes.iter().all(Self::is_constant),
        }
    }
}

/// Connect's `SchemaAndValue`, with a [`Node`] in place of the value.
#[derive(Clone, Debug)]
pub struct Data<L> {
    pub schema: Arc<Schema>,
    pub node: Node<L>,
}

impl<L> Data<L> {
    pub fn new(schema: impl Into<Arc<Schema>>, node: Node<L>) -> Self {
        Self { schema: schema.into(), node }
    }

    pub fn text(text: &str) -> Self {
        Self::new(Type::String.required(), Node::text(text))
    }

    /// A required struct without a name.
    pub fn structure(fields: impl IntoIterator<Item = (impl Into<String>, Self)>) -> Self {
        let split = |(name, data): (_, Self)| (Field { name: Into::into(name), schema: data.schema }, data.node);
        let (fields, nodes) = fields.into_iter().map(split).unzip();
        Self::new(Type::Struct(fields).required(), Node::Struct(nodes))
    }

    pub fn named(self, name: impl Into<String>, version: Option<i32>) -> Self {
        self.with_schema(|schema| (schema.name, schema.version) = (Some(name.into()), version))
    }

    pub fn optional(self) -> Self {
        self.with_schema(|schema| schema.optional = true)
    }

    pub fn with_schema(mut self, change: impl FnOnce(&mut Schema)) -> Self {
        change(Arc::make_mut(&mut self.schema));
        self
    }

    /// The same schema with no value.
    pub fn null(&self) -> Self {
        Self { schema: self.schema.clone(), node: Node::Null }
    }
}
