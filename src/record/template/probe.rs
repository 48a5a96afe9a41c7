//! How a transform looks at a row.
//!
//! A transform may depend on a row's values only through a [`Probe`]. The questions that it asked and their answers
//! then identify its result, which serves every later row with the same answers.

use std::sync::Arc;

use super::context::{Leaf, RowContext};
use super::json_payload;
use super::record::{Data, Node};
use crate::format::json::Json;
use crate::format::{Input, Schema};
use crate::model::{Rows, Value};

#[derive(Clone, Copy)]
enum Aspect {
    Value,
    IsNull,
    IsBlank,
    JsonSchema { keep_nulls: bool },
}

pub struct Question(Leaf, Aspect);

impl Question {
    /// Appends bytes that are equal for equal answers.
    pub fn answer(&self, context: &RowContext<'_>, scratch: &mut Rows, out: &mut Vec<u8>) {
        match (self.1, context.read(&self.0, scratch)) {
            (Aspect::Value, Value::Text(text)) => out.extend([b"t", text.as_bytes()].into_iter().flatten()),
            (Aspect::Value, Value::Int(number)) => out.extend(number.to_le_bytes()),
            (Aspect::Value, _) => {}
            (Aspect::IsNull, value) => out.push((value == Value::Null).into()),
            (Aspect::IsBlank, value) => out.push(is_blank(value).into()),
            (Aspect::JsonSchema { keep_nulls }, value) => {
                if let Some(schema) = json_payload::infer(value, "", keep_nulls) {
                    Json::default().write_schema(&schema, out);
                }
            }
        }
    }
}

fn is_blank(value: Value<'_>) -> bool {
    match value {
        Value::Text(text) => text.bytes().all(|byte| byte <= b' '),
        other => other == Value::Null,
    }
}

pub struct Probe<'a> {
    context: &'a RowContext<'a>,
    scratch: &'a mut Rows,
    pub answers: Vec<(Question, Vec<u8>)>,
}

impl<'a> Probe<'a> {
    pub fn new(context: &'a RowContext<'a>, scratch: &'a mut Rows) -> Self {
        Self { context, scratch, answers: Vec::new() }
    }

    /// Gives the value, and records the question if the row decides it. A struct of nodes is never null or blank, and
    /// is given as `Absent`.
    fn look<'b>(&'b mut self, data: &'b Data, aspect: Aspect) -> Value<'b> {
        match &data.node {
            Node::Null => Value::Null,
            Node::Constant(constant) => constant.get(),
            Node::Struct(_) => Value::Absent,
            Node::Leaf(leaf) => {
                let question = Question(leaf.clone(), aspect);
                let mut answer = Vec::new();
                question.answer(self.context, self.scratch, &mut answer);
                self.answers.push((question, answer));
                self.context.read(leaf, self.scratch)
            }
        }
    }

    pub fn text(&mut self, data: &Data) -> Option<String> {
        if let Value::Text(text) = self.look(data, Aspect::Value) { Some(text.into()) } else { None }
    }

    pub fn int(&mut self, data: &Data) -> Option<i64> {
        if let Value::Int(number) = self.look(data, Aspect::Value) { Some(number) } else { None }
    }

    pub fn is_null(&mut self, data: &Data) -> bool {
        self.look(data, Aspect::IsNull) == Value::Null
    }

    pub fn is_blank(&mut self, data: &Data) -> bool {
        is_blank(self.look(data, Aspect::IsBlank))
    }

    /// The schema of the JSON document in a text; `None` where it has none.
    pub fn json_schema(&mut self, data: &Data, name: &str, keep_nulls: bool) -> Option<Arc<Schema>> {
        json_payload::infer(self.look(data, Aspect::JsonSchema { keep_nulls }), name, keep_nulls).map(Arc::new)
    }
}
