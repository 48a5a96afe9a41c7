//! The bytes of RocketMQ's remoting protocol: commands with JSON headers, and messages as they are sent and stored.

use std::collections::BTreeMap;
use std::io::Read;

use bytes::{Buf, BufMut};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::model::{Error, Result};

/// 4.9.4, from which on a name server answers in standard JSON.
const VERSION: u32 = 401;
const IS_RESPONSE: u32 = 1;
const NAME_END: u8 = 1;
const VALUE_END: u8 = 2;
const IS_COMPRESSED: u32 = 0x1;
const BORN_ON_IPV6: u32 = 0x10;
const STORED_ON_IPV6: u32 = 0x20;
const CODEC: u32 = 0x700;
const ZSTD: u32 = 0x200;
const MAX_INFLATED_BYTES: u64 = 16 << 20;

#[derive(Deserialize)]
pub struct Response {
    pub code: i32,
    pub remark: Option<String>,
    #[serde(default, rename = "extFields")]
    pub fields: BTreeMap<String, String>,
    #[serde(skip)]
    pub body: Vec<u8>,
    flag: u32,
}

/// A request frame, with its length. Every one of the `fields` is a string.
pub fn request(code: i32, fields: &Value, body: &[u8]) -> Vec<u8> {
    let header =
        json!({"code": code, "language": "OTHER", "version": VERSION, "opaque": 0, "flag": 0, "extFields": fields});
    let header = header.to_string();
    let lengths = [4 + header.len() + body.len(), header.len()].map(|length| (length as u32).to_be_bytes());
    [lengths.as_flattened(), header.as_bytes(), body].concat()
}

/// From a frame without its length; `None` for a request of the server's own.
pub fn response(frame: &[u8]) -> Result<Option<Response>> {
    let read = || {
        let (length, rest) = frame.split_first_chunk()?;
        let (header, body) = rest.split_at_checked(u32::from_be_bytes(*length) as usize)?;
        Some(Response { body: body.into(), ..serde_json::from_slice(header).ok()? })
    };
    let response = read().ok_or_else(|| Error::undecodable("an answer of RocketMQ"))?;
    Ok((response.flag & IS_RESPONSE != 0).then_some(response))
}

/// Whether it can be a property's name or value.
pub fn is_text(part: &[u8]) -> bool {
    str::from_utf8(part).is_ok() && !part.iter().any(|it| [NAME_END, VALUE_END].contains(it))
}

/// One item of a batch. `None` where the properties are too long, or are not text.
pub fn message(properties: &[(&[u8], &[u8])], body: &[u8]) -> Option<Vec<u8>> {
    let mut list = Vec::new();
    for (name, value) in properties {
        (is_text(name) && is_text(value)).then_some(())?;
        list.extend([name, &[NAME_END][..], value, &[VALUE_END]].concat());
    }
    let size = 22 + body.len() + list.len();
    let mut out = Vec::with_capacity(size);
    out.put_u32(size as u32);
    // The broker fills in the magic number and the checksum, and there is no flag.
    out.put_bytes(0, 12);
    out.put_u32(body.len() as u32);
    out.put_slice(body);
    // The broker adds properties of its own, up to 32 KiB in all.
    out.put_u16(u16::try_from(list.len()).ok().filter(|&length| length <= 30 << 10)?);
    out.put_slice(&list);
    Some(out)
}

pub struct PulledMessage {
    pub offset: i64,
    pub keys: Option<Vec<u8>>,
    /// Left as it is where it cannot be inflated.
    pub body: Vec<u8>,
}

/// Takes one message off the body of a pull's answer.
pub fn take_message(input: &mut &[u8]) -> Option<PulledMessage> {
    input.split_off(..20)?;
    let offset = input.try_get_i64().ok()?;
    input.split_off(..8)?;
    let flags = input.try_get_u32().ok()?;
    let host = |flag| if flags & flag == 0 { 8 } else { 20 };
    input.split_off(..8 + host(BORN_ON_IPV6) + 8 + host(STORED_ON_IPV6) + 12)?;
    let mut part = |width| {
        let length = input.try_get_uint(width).ok()?;
        input.split_off(..usize::try_from(length).ok()?)
    };
    let body = part(4)?;
    let _topic = part(1)?;
    let properties = part(2)?;
    let keys = properties.split(|&byte| byte == VALUE_END).find_map(|it| it.strip_prefix(b"KEYS\x01"));
    let inflated = (flags & IS_COMPRESSED != 0).then(|| inflate(body, flags)).flatten();
    Some(PulledMessage { offset, keys: keys.map(Vec::from), body: inflated.unwrap_or_else(|| body.into()) })
}

fn inflate(body: &[u8], flags: u32) -> Option<Vec<u8>> {
    let reader: Box<dyn Read + '_> = match flags & CODEC {
        ZSTD => Box::new(zstd::Decoder::new(body).ok()?),
        _ => Box::new(flate2::read::ZlibDecoder::new(body)),
    };
    let mut out = Vec::new();
    reader.take(MAX_INFLATED_BYTES).read_to_end(&mut out).ok().map(|_| out)
}
