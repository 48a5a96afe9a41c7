//! A config file's options as it spells them: Connect's JSON, wrapped or flat, or Java properties.
//!
//! A fault names a line or an option and never quotes the text, which may be a secret.

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use java_properties::{LineContent, PropertiesIter};
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::Findings;
use super::options::Values;

const MAX_BYTES: u64 = 4 << 20;

/// The error is for a file of which nothing can be read; faults of single options go to `findings`.
pub fn read(path: &Path, findings: &mut Findings) -> Result<Values, String> {
    let text = read_text(path)?;
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    if text.trim().is_empty() {
        Err("the file is empty; write the connector's options in it".into())
    } else if text.trim_start().starts_with(['{', '[']) || extension == "json" {
        json(&text, findings)
    } else if extension == "yaml" || extension == "yml" {
        Err("YAML is not read; write the connector's options as JSON or as `name=value` lines".into())
    } else {
        Ok(properties(&text, findings))
    }
}

/// UTF-8, or what a byte-order mark says.
pub fn read_text(path: &Path) -> Result<String, String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| format!("cannot read the file: {error}; check its path and permissions"))?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(format!("the file is larger than the limit of {} MiB; check that it is a config", MAX_BYTES >> 20));
    }
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    match text.find(|character| character == '\0' || (malformed && character == char::REPLACEMENT_CHARACTER)) {
        Some(at) => Err(format!("line {} is not UTF-8 text; save the file as UTF-8", text[..at].split('\n').count())),
        None => Ok(text.into_owned()),
    }
}

pub fn properties(text: &str, findings: &mut Findings) -> Values {
    // The parser drops a last line that ends in a backslash.
    let text = text.replace("\r\n", "\n").replace('\r', "\n") + "\n";
    let lines: Vec<_> = text.lines().map(str::trim_start).collect();
    let line_at = |number: usize| lines.get(number.wrapping_sub(1)).copied().unwrap_or_default();
    let mut values = Values::new();
    for line in PropertiesIter::new_with_encoding(text.as_bytes(), encoding_rs::UTF_8) {
        let number = line.as_ref().map_or_else(|error| error.line_number().unwrap_or(0), |line| line.line_number());
        let place = format!("line {number}");
        match line.map(|line| line.consume_content()) {
            Ok(LineContent::Comment(_)) => {}
            Ok(LineContent::KVPair(_, value)) if value.is_empty() && !line_at(number).contains(['=', ':']) => {
                findings
                    .fault(&place, "is not `name=value`; if it continues the line above, end that with a backslash");
            }
            Ok(LineContent::KVPair(name, _)) if name.starts_with('"') => {
                findings.fault(&place, "has a name in quotes; remove them, or put `{` and `}` around a JSON config");
            }
            Ok(LineContent::KVPair(name, value)) => insert(&mut values, &name, value, findings),
            // The parser unescapes comments too, and trips over `# C:\users`.
            Err(_) if line_at(number).starts_with(['#', '!']) => {}
            Err(_) => findings.fault(
                &place,
                "has a `\\u` escape that is no character; type the character itself, or double the backslash",
            ),
        }
    }
    values
}

fn insert(values: &mut Values, name: &str, value: String, findings: &mut Findings) {
    let name = name.trim();
    if values.get(name).is_some_and(|earlier| earlier.trim() != value.trim()) {
        findings.fault(name, "is set twice, with different values; keep one");
    }
    values.insert(name.into(), value);
}

fn json(text: &str, findings: &mut Findings) -> Result<Values, String> {
    let mut members = object(text)?;
    if members.iter().any(|(name, _)| name == "config") {
        for (name, value) in std::mem::take(&mut members) {
            match name.as_str() {
                "config" => members.extend(object(value.get()).map_err(|fault| format!("in `config`, {fault}"))?),
                "name" => members.push((name, value)),
                // What Connect's REST API puts beside a config.
                "tasks" | "type" | "initial_state" => {}
                _ => findings.warn(&name, "is outside `config` and has no effect; move it inside"),
            }
        }
    }
    let mut values = Values::new();
    for (name, value) in members {
        let text = match serde_json::from_str::<Vec<&RawValue>>(value.get()) {
            Ok(items) => items.into_iter().map(scalar).collect::<Option<Vec<_>>>().map(|items| items.join(",")),
            Err(_) => scalar(value),
        };
        match text {
            Some(text) => insert(&mut values, &name, text, findings),
            None => {
                findings.fault(&name, "is not a string, number or boolean; write options flat, as `\"a.b\": \"c\"`")
            }
        }
    }
    Ok(values)
}

/// Numbers keep their spelling, since a password may be one.
fn scalar(value: &RawValue) -> Option<String> {
    match value.get() {
        "null" => Some(String::new()),
        text if text.starts_with(['"', '{', '[']) => serde_json::from_str(text).ok(),
        text => Some(text.into()),
    }
}

fn object(text: &str) -> Result<Vec<(String, &RawValue)>, String> {
    serde_json::from_str(text).map(|Members(members)| members).map_err(|error| {
        // Only serde's errors of type quote the input.
        if error.is_data() {
            "the JSON is not an object; give one connector's options between `{` and `}`".into()
        } else {
            format!(
                "the JSON is not valid: {error}; correct it there (JSON has no comments, and `\\` is written `\\\\`)"
            )
        }
    })
}

/// An object's members with its repeated names, which a map would hide.
#[derive(Default)]
struct Members<'a>(Vec<(String, &'a RawValue)>);

impl<'a> Deserialize<'a> for Members<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'a> Visitor<'a> for Members<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}
