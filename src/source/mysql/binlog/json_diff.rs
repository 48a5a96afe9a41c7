//! The differences that `binlog_row_value_options=PARTIAL_JSON` logs in place of a new document.

use std::borrow::Cow;

use super::jsonb::{BinaryValue, MAX_DEPTH, Writer};
use crate::client::mysql::cursor::{Cursor, Decoded, Malformed, utf8};

const REPLACE: u8 = 0;
const INSERT: u8 = 1;
const REMOVE: u8 = 2;

const MISFIT: Malformed = Malformed("a partial JSON update that does not fit the old document");
const BAD_PATH: Malformed = Malformed("the path of a partial JSON update");

/// A document that is opened only along the paths of its differences.
enum Node<'a> {
    Closed(BinaryValue<'a>),
    Open { is_object: bool, entries: Vec<(Cow<'a, str>, Node<'a>)> },
}

enum PathLeg<'a> {
    Member(Cow<'a, str>),
    Index(usize),
    FromLast(usize),
}

pub fn write_patched(document: &[u8], differences: &[u8], text: &mut String) -> Decoded<()> {
    let mut root = Node::Closed(BinaryValue::of(document));
    let mut input = Cursor(differences);
    while let Ok(operation) = input.u8() {
        let path = read_path(utf8(input.packed_bytes()?)?)?;
        let value = (operation != REMOVE).then(|| input.packed_bytes().map(BinaryValue::of)).transpose()?;
        root.apply(operation, &path, value.map(Node::Closed))?;
    }
    root.write(&mut Writer::new(document.len() + differences.len(), text), 0)
}

impl<'a> Node<'a> {
    fn open(&mut self) -> Decoded<()> {
        if let Self::Closed(binary) = self
            && let Some(mut container) = binary.container()?
        {
            let mut entries = Vec::new();
            while let Some((key, value)) = container.next()? {
                entries.push((key.into(), Self::Closed(value)));
            }
            *self = Self::Open { is_object: container.is_object, entries };
        }
        Ok(())
    }

    fn apply(&mut self, operation: u8, path: &[PathLeg<'a>], value: Option<Self>) -> Decoded<()> {
        let Some((leg, rest)) = path.split_first() else {
            *self = value.filter(|_| operation == REPLACE).ok_or(MISFIT)?;
            return Ok(());
        };
        self.open()?;
        // Where the leg leads, or where it would be inserted.
        let (entries, found) = match (self, leg) {
            (Self::Open { is_object: true, entries }, PathLeg::Member(name)) => {
                let found = entries.binary_search_by(|(key, _)| (key.len(), key).cmp(&(name.len(), name)));
                (entries, found)
            }
            (Self::Open { is_object: false, entries }, PathLeg::Index(index)) => {
                let found = if *index < entries.len() { Ok(*index) } else { Err(entries.len()) };
                (entries, found)
            }
            (Self::Open { is_object: false, entries }, PathLeg::FromLast(back)) => {
                let found = entries.len().checked_sub(back.saturating_add(1)).ok_or(0);
                (entries, found)
            }
            // Anything but an array is its own only item.
            (node, PathLeg::Index(0) | PathLeg::FromLast(0)) => return node.apply(operation, rest, value),
            _ => return Err(MISFIT),
        };
        match (operation, rest, leg, found) {
            (REMOVE, [], _, Ok(at)) => drop(entries.remove(at)),
            (INSERT, [], PathLeg::Member(name), Err(at)) => entries.insert(at, (name.clone(), value.ok_or(MISFIT)?)),
            (INSERT, [], PathLeg::Index(_) | PathLeg::FromLast(_), Ok(at) | Err(at)) => {
                entries.insert(at, ("".into(), value.ok_or(MISFIT)?));
            }
            (_, _, _, Ok(at)) => entries[at].1.apply(operation, rest, value)?,
            _ => return Err(MISFIT),
        }
        Ok(())
    }

    fn write(&self, writer: &mut Writer<'_>, depth: usize) -> Decoded<()> {
        let (is_object, entries) = match self {
            Self::Closed(binary) => return writer.value(*binary, depth),
            Self::Open { is_object, entries } => (*is_object, entries),
        };
        writer.text.push(if is_object { '{' } else { '[' });
        for (index, (key, value)) in entries.iter().enumerate() {
            writer.entry(index == 0, is_object.then_some(key));
            value.write(writer, depth + 1)?;
        }
        writer.text.push(if is_object { '}' } else { ']' });
        Ok(())
    }
}

/// A path as the server prints it: `$.name."quoted name"[2][last-1]`.
fn read_path(path: &str) -> Decoded<Vec<PathLeg<'_>>> {
    let mut rest = path.strip_prefix('$').ok_or(BAD_PATH)?;
    let mut legs = Vec::new();
    while !rest.is_empty() {
        let leg;
        (leg, rest) = read_leg(rest).filter(|_| legs.len() < MAX_DEPTH).ok_or(BAD_PATH)?;
        legs.push(leg);
    }
    Ok(legs)
}

fn read_leg(path: &str) -> Option<(PathLeg<'_>, &str)> {
    let Some(member) = path.strip_prefix('.') else {
        let (index, rest) = path.strip_prefix('[')?.split_once(']')?;
        let leg = match index.strip_prefix("last") {
            Some("") => PathLeg::FromLast(0),
            Some(back) => PathLeg::FromLast(back.strip_prefix('-')?.parse().ok()?),
            None => PathLeg::Index(index.parse().ok()?),
        };
        return Some((leg, rest));
    };
    if member.starts_with('"') {
        let mut strings = serde_json::Deserializer::from_str(member).into_iter::<String>();
        let name = strings.next()?.ok()?;
        return Some((PathLeg::Member(name.into()), member.get(strings.byte_offset()..)?));
    }
    let (name, rest) = member.split_at(member.find(['.', '[']).unwrap_or(member.len()));
    Some((PathLeg::Member(name.into()), rest))
}
