//! The description of a key, a value or a header: its schema, and where each of its values comes from.

use std::sync::Arc;

use super::{Field, Schema, Type};
use crate::model::{RowId, Rows, Value};

/// Builds one value in `scratch`, in place of what that held.
#[inline]
pub fn stage(scratch: &mut Rows, push: impl FnOnce(&mut Rows)) -> Value<'_> {
    scratch.clear();
    push(scratch);
    let row = scratch.finish_row();
    scratch.row(row).get(0)
}

/// A value that is the same in every record.
#[derive(Clone, Debug)]
pub struct Constant(Arc<Rows>);

impl Constant {
    pub fn new(value: Value<'_>) -> Self {
        Self::with(|rows| rows.push(value))
    }

    /// The one value that `push` pushes.
    pub fn with(push: impl FnOnce(&mut Rows)) -> Self {
        let mut rows = Rows::default();
        stage(&mut rows, push);
        Self(rows.into())
    }

    #[inline]
    pub fn get(&self) -> Value<'_> {
        self.0.row(RowId(0)).get(0)
    }
}

impl PartialEq for Constant {
    fn eq(&self, other: &Self) -> bool {
        self.get() == other.get()
    }
}

/// What one record is made from. A leaf `L` names one of its values.
pub trait Input<L> {
    fn read<'a>(&'a self, leaf: &'a L, scratch: &'a mut Rows) -> Value<'a>;

    /// Whether the leaf has the same value in all inputs of one epoch.
    fn is_steady(leaf: &L) -> bool;

    /// Never 0.
    fn epoch(&self) -> u64;
}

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
