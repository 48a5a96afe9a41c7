//! The stored form of a set of attachment changes.
//!
//! Each change is a name and a content, and each of those is a 64-bit big-endian length and the bytes.
//! A removal has the greatest length in place of a content.

use bytes::{BufMut, Bytes};

use crate::model::AttachmentChange;

const REMOVED: u64 = u64::MAX;

pub fn encode<'a>(changes: impl Iterator<Item = (&'a String, Option<&'a Bytes>)> + Clone) -> Vec<u8> {
    let mut out = Vec::with_capacity(changes.clone().map(|(name, content)| size(name, content)).sum());
    for (name, content) in changes {
        out.put_u64(name.len() as u64);
        out.put_slice(name.as_bytes());
        out.put_u64(content.map_or(REMOVED, |content| content.len() as u64));
        out.put_slice(content.map_or(&[][..], |content| content));
    }
    out
}

/// How many bytes one change takes.
pub fn size(name: &str, content: Option<&Bytes>) -> usize {
    2 * size_of::<u64>() + name.len() + content.map_or(0, Bytes::len)
}

pub fn decode(mut bytes: &[u8]) -> Option<Vec<AttachmentChange>> {
    let mut changes = Vec::new();
    while !bytes.is_empty() {
        let name = String::from_utf8(field(&mut bytes)??.to_vec()).ok()?;
        changes.push(AttachmentChange { name, content: field(&mut bytes)?.map(Bytes::copy_from_slice) });
    }
    Some(changes)
}

fn field<'a>(bytes: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    match u64::from_be_bytes(bytes.split_off(..size_of::<u64>())?.try_into().ok()?) {
        REMOVED => Some(None),
        length => bytes.split_off(..usize::try_from(length).ok()?).map(Some),
    }
}
