//! The server's character sets, decoded as SELECT would convert them.

use std::fmt;
use std::sync::OnceLock;

use encoding_rs::{BIG5, EUC_JP, EUC_KR, Encoding, GB18030, SHIFT_JIS, UTF_16BE, UTF_16LE};
use foldhash::HashMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::model::{Error, Result};

#[derive(Clone, Copy)]
enum Scheme {
    Utf8,
    Utf16(&'static Encoding),
    Utf32,
    OneByte,
    Multibyte(&'static Encoding),
}

use Scheme::{Multibyte, OneByte, Utf8, Utf16, Utf32};

/// Each set's name, its scheme, and those of its collations that are not numbered in a block.
static SETS: [(&str, Scheme, &[u16]); 43] = [
    ("binary", OneByte, &[63]),
    ("utf8mb3", Utf8, &[33, 76, 83]),
    ("utf8mb4", Utf8, &[45, 46]),
    ("latin1", OneByte, &[5, 8, 15, 31, 47, 48, 49, 94]),
    ("ucs2", Utf16(UTF_16BE), &[35, 90]),
    ("utf16", Utf16(UTF_16BE), &[54, 55]),
    ("utf16le", Utf16(UTF_16LE), &[56, 62]),
    ("utf32", Utf32, &[60, 61]),
    ("armscii8", OneByte, &[32, 64]),
    ("ascii", OneByte, &[11, 65]),
    ("big5", Multibyte(BIG5), &[1, 84]),
    ("cp1250", OneByte, &[26, 34, 44, 66, 99]),
    ("cp1251", OneByte, &[14, 23, 50, 51, 52]),
    ("cp1256", OneByte, &[57, 67]),
    ("cp1257", OneByte, &[29, 58, 59]),
    ("cp850", OneByte, &[4, 80]),
    ("cp852", OneByte, &[40, 81]),
    ("cp866", OneByte, &[36, 68]),
    ("cp932", Multibyte(SHIFT_JIS), &[95, 96]),
    ("dec8", OneByte, &[3, 69]),
    ("eucjpms", Multibyte(EUC_JP), &[97, 98]),
    ("euckr", Multibyte(EUC_KR), &[19, 85]),
    ("gb18030", Multibyte(GB18030), &[248, 249, 250]),
    ("gb2312", Multibyte(GB18030), &[24, 86]),
    ("gbk", Multibyte(GB18030), &[28, 87]),
    ("geostd8", OneByte, &[92, 93]),
    ("greek", OneByte, &[25, 70]),
    ("hebrew", OneByte, &[16, 71]),
    ("hp8", OneByte, &[6, 72]),
    ("keybcs2", OneByte, &[37, 73]),
    ("koi8r", OneByte, &[7, 74]),
    ("koi8u", OneByte, &[22, 75]),
    ("latin2", OneByte, &[2, 9, 21, 27, 77]),
    ("latin5", OneByte, &[30, 78]),
    ("latin7", OneByte, &[20, 41, 42, 79]),
    ("macce", OneByte, &[38, 43]),
    ("macroman", OneByte, &[39, 53]),
    ("sjis", Multibyte(SHIFT_JIS), &[13, 88]),
    ("swe7", OneByte, &[10, 82]),
    ("tis620", OneByte, &[18, 89]),
    ("ujis", Multibyte(EUC_JP), &[12, 91]),
    // The older name of utf8mb3, kept apart because a schema change shows the name that was written.
    ("utf8", Utf8, &[]),
    ("unknown", Utf8, &[]),
];

/// Codes from `first` to `last` whose characters count up from `character`, or are all `?`.
struct CodeRange {
    first: u32,
    last: u32,
    character: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Charset(usize);

impl Charset {
    pub const BINARY: Self = Self(0);
    pub const UTF8MB3: Self = Self(1);
    pub const UTF8MB4: Self = Self(2);
    pub const LATIN1: Self = Self(3);
    /// That of a database which the account could not see. No row is decoded by it.
    pub const UNKNOWN: Self = Self(SETS.len() - 1);

    pub fn named(name: &str) -> Option<Self> {
        SETS.iter().position(|set| set.0.eq_ignore_ascii_case(name)).map(Self)
    }

    /// `None` also for MariaDB's collations that fit any Unicode set, such as `uca1400_ai_ci`.
    pub fn of_collation_name(collation: &str) -> Option<Self> {
        Self::named(collation.split('_').next()?)
    }

    pub fn of_collation(id: u16) -> Option<Self> {
        // MariaDB numbers a collation without padding 1024 above its padded twin.
        match if (1024..2048).contains(&id) { id - 1024 } else { id } {
            192..=223 | 576..=607 | 0x800..=0x8FF => Some(Self::UTF8MB3),
            224..=247 | 255..=511 | 608..=639 | 0x900..=0x9FF => Some(Self::UTF8MB4),
            128..=159 | 640..=671 | 0xA00..=0xAFF => Self::named("ucs2"),
            101..=124 | 672..=703 | 0xB00..=0xBFF => Self::named("utf16"),
            160..=183 | 736..=767 | 0xC00..=0xCFF => Self::named("utf32"),
            id => SETS.iter().position(|set| set.2.contains(&id)).map(Self),
        }
    }

    pub fn name(self) -> &'static str {
        SETS[self.0].0
    }

    /// Whether it has characters that utf8mb3 lacks.
    pub fn is_wide(self) -> bool {
        ["utf8mb4", "utf16", "utf16le", "utf32", "gb18030", "binary"].contains(&self.name())
    }

    fn is_utf8mb3(self) -> bool {
        self == Self::UTF8MB3 || self.name() == "utf8"
    }

    pub fn is_same(self, other: Self) -> bool {
        self == other || (self.is_utf8mb3() && other.is_utf8mb3())
    }

    /// The most bytes that a character takes.
    pub fn max_width(self) -> u32 {
        match SETS[self.0].1 {
            OneByte => 1,
            _ if self.is_wide() => 4,
            Multibyte(encoding) if encoding == EUC_JP => 3,
            Utf8 | Utf32 => 3,
            Utf16(_) | Multibyte(_) => 2,
        }
    }

    /// What a column of this set holds of a literal in the set `from`: a `?` for each character that it lacks, and for
    /// each byte of one that `from` lacks.
    pub fn store(self, literal: &[u8], from: Self) -> String {
        let mut text = String::new();
        for character in from.lossy(literal).chars() {
            let fits = match SETS[self.0].1 {
                _ if character.is_ascii() || self.is_wide() || self == Self::UNKNOWN => true,
                Utf8 | Utf16(_) | Utf32 => character <= '\u{FFFF}',
                OneByte | Multibyte(_) => self.codes().contains_key(&character),
            };
            if character > '\u{FFFF}' && from.is_utf8mb3() && self != Self::BINARY {
                text.push_str("????");
            } else {
                text.push(if fits { character } else { '?' });
            }
        }
        text
    }

    /// What the bytes of a text in this set spell in another.
    pub fn reread(self, text: &str, other: Self) -> Option<String> {
        let is_plain = |set: Self| !matches!(SETS[set.0].1, Utf16(_) | Utf32);
        match SETS[self.0].1 {
            _ if self == other || (text.is_ascii() && is_plain(self) && is_plain(other)) => Some(text.into()),
            Utf8 if other.is_utf8mb3() && text.contains(|character| character > '\u{FFFF}') => None,
            Utf8 => Some(other.lossy(text.as_bytes())),
            _ => self.encode(text).map(|bytes| other.lossy(&bytes)),
        }
    }

    /// Whether the decoded text is sure to convert back to these bytes.
    pub fn round_trips(self, bytes: &[u8]) -> bool {
        match SETS[self.0].1 {
            Utf8 => str::from_utf8(bytes).is_ok(),
            _ => self == Self::LATIN1 || (self.name() == "ascii" && bytes.is_ascii()),
        }
    }

    /// The only bytes that decode to this text; `None` if others might as well, or none do.
    pub fn encode(self, text: &str) -> Option<Vec<u8>> {
        let is_doubtful = |character| character == char::REPLACEMENT_CHARACTER;
        match SETS[self.0].1 {
            Utf8 => (!text.contains(|other| is_doubtful(other) || other > '\u{FFFF}')).then(|| text.into()),
            Utf16(encoding) => {
                let bytes = if encoding == UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes };
                (!text.contains(is_doubtful)).then(|| text.encode_utf16().flat_map(bytes).collect())
            }
            _ if text.contains('?') && self != Self::LATIN1 => None,
            Utf32 => Some(text.chars().flat_map(|character| u32::from(character).to_be_bytes()).collect()),
            OneByte | Multibyte(_) => text.chars().try_fold(Vec::new(), |mut bytes, character| {
                let code = (*self.codes().get(&character)?)?;
                bytes.extend(bytes_of(code));
                Some(bytes)
            }),
        }
    }

    /// All bytes that decode to this text in a UTF-8 set, where a character above U+FFFF may be stored as two
    /// surrogates. `None` in other sets, or if they are too many to list.
    pub fn spellings(self, text: &str) -> Option<Vec<Vec<u8>>> {
        const MOST: usize = 64;
        if !matches!(SETS[self.0].1, Utf8) || text.contains(char::REPLACEMENT_CHARACTER) {
            return None;
        }
        let surrogate = |unit: &u16| [0xED, 0x80 | (unit >> 6 & 0x3F) as u8, 0x80 | (unit & 0x3F) as u8];
        text.chars().try_fold(vec![Vec::new()], |starts: Vec<Vec<u8>>, character| {
            let mut ends = vec![character.to_string().into_bytes()];
            if let pair @ [_, _] = character.encode_utf16(&mut [0; 2]) {
                // Only this set has codes of four bytes, and MariaDB refuses to compare another with one.
                ends.retain(|_| self == Self::UTF8MB4);
                ends.push(pair.iter().flat_map(surrogate).collect());
            }
            let longer = starts.iter().flat_map(|start| ends.iter().map(move |end| [&start[..], end].concat()));
            (starts.len() * ends.len() <= MOST).then(|| longer.collect())
        })
    }

    /// Each character's code, or `None` if it has several. Codes of four bytes are left out.
    fn codes(self) -> &'static HashMap<char, Option<u32>> {
        static CODES: [OnceLock<HashMap<char, Option<u32>>>; SETS.len()] = [const { OnceLock::new() }; SETS.len()];
        CODES[self.0].get_or_init(|| {
            let mut codes = HashMap::default();
            let mut text = String::new();
            for code in (0..=0xFF_u32).chain(0x8140..=0xFEFE).chain(0x8F_A1A1..=0x8F_FEFE) {
                let bytes = &bytes_of(code);
                text.clear();
                if self.width(bytes) == bytes.len() && self.convert(bytes, &mut text).is_ok() {
                    text.chars()
                        .for_each(|one| _ = codes.entry(one).and_modify(|only| *only = None).or_insert(Some(code)));
                }
            }
            codes
        })
    }

    /// The length of the character that starts `bytes`, in the sets where a later byte of one can look like ASCII.
    pub fn width(self, bytes: &[u8]) -> usize {
        let Multibyte(encoding) = SETS[self.0].1 else { return 1 };
        let width = match *bytes {
            [0xA0..=0xDF, ..] if encoding == SHIFT_JIS => 1,
            [0x8F, 0xA1..=0xFE, ..] if encoding == EUC_JP => 3,
            [0x81..=0xFE, b'0'..=b'9', ..] if self.name() == "gb18030" => 4,
            [0x81..=0xFE, 0x40..=0xFE, ..] => 2,
            _ => 1,
        };
        if width <= bytes.len() { width } else { 1 }
    }

    /// Appends the text. A code without a character is `?`, as in SELECT; malformed UTF-8 is an error.
    #[inline]
    pub fn decode(self, bytes: &[u8], text: &mut String) -> Result<()> {
        if let (Utf8, Ok(valid)) = (SETS[self.0].1, simdutf8::basic::from_utf8(bytes)) {
            text.push_str(valid);
            return Ok(());
        }
        self.convert(bytes, text)
    }

    /// For names and statements, where a malformed byte must not stop anything.
    pub fn lossy(self, bytes: &[u8]) -> String {
        let mut text = String::new();
        if self == Self::BINARY || self.decode(bytes, &mut text).is_err() {
            return String::from_utf8_lossy(bytes).into_owned();
        }
        text
    }

    fn convert(self, bytes: &[u8], text: &mut String) -> Result<()> {
        match SETS[self.0].1 {
            Utf8 => return utf8_with_surrogates(bytes, text),
            Utf16(encoding) => text.push_str(&encoding.decode_without_bom_handling(bytes).0),
            Utf32 => text.extend(bytes.chunks(4).map(|unit| char::from_u32(code_of(unit)).unwrap_or('?'))),
            OneByte => {
                let characters = self.characters();
                match simdutf8::basic::from_utf8(bytes) {
                    Ok(ascii) if ascii.is_ascii() && characters[usize::from(b'@')] == '@' => text.push_str(ascii),
                    _ => text.extend(bytes.iter().map(|&byte| characters[usize::from(byte)])),
                }
            }
            Multibyte(encoding) => {
                let mut rest = bytes;
                while let Some(&first) = rest.first() {
                    let code;
                    (code, rest) = rest.split_at(self.width(rest));
                    text.push(if first.is_ascii() { first.into() } else { self.multibyte(encoding, code) });
                }
            }
        }
        Ok(())
    }

    fn multibyte(self, encoding: &'static Encoding, code: &[u8]) -> char {
        self.exception(code_of(code)).unwrap_or_else(|| {
            let mut units = [0; 4];
            let mut decoder = encoding.new_decoder_without_bom_handling();
            let (_, _, written, malformed) = decoder.decode_to_utf16(code, &mut units, true);
            let character = char::decode_utf16(units.into_iter().take(written)).next().and_then(|unit| unit.ok());
            character.filter(|_| !malformed).unwrap_or('?')
        })
    }

    fn characters(self) -> &'static [char] {
        static CHARACTERS: [OnceLock<Vec<char>>; SETS.len()] = [const { OnceLock::new() }; SETS.len()];
        let character = |byte: u8| self.exception(byte.into()).unwrap_or(byte.into());
        CHARACTERS[self.0].get_or_init(|| (0..=u8::MAX).map(character).collect())
    }

    fn exception(self, code: u32) -> Option<char> {
        static RUNS: [OnceLock<Vec<CodeRange>>; SETS.len()] = [const { OnceLock::new() }; SETS.len()];
        let runs = RUNS[self.0].get_or_init(|| runs_of(self.name()));
        let run = runs.get(runs.partition_point(|run| run.last < code)).filter(|run| run.first <= code)?;
        char::from_u32(if run.character == u32::from('?') { run.character } else { run.character + (code - run.first) })
    }
}

fn code_of(bytes: &[u8]) -> u32 {
    bytes.iter().fold(0, |code, &byte| code << 8 | u32::from(byte))
}

fn bytes_of(code: u32) -> Vec<u8> {
    code.to_be_bytes()[(code.leading_zeros() as usize / 8).min(3)..].into()
}

fn runs_of(name: &str) -> Vec<CodeRange> {
    let hex = |digits| u32::from_str_radix(digits, 16).ok();
    let lines = include_str!("charsets.txt").lines().filter_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
    lines
        .flat_map(str::split_whitespace)
        .filter_map(|run| {
            let (codes, character) = run.split_once(':')?;
            let (first, last) = codes.split_once('-').unwrap_or((codes, codes));
            Some(CodeRange { first: hex(first)?, last: hex(last)?, character: hex(character)? })
        })
        .collect()
}

/// MariaDB and MySQL 5.7 store UTF-16 surrogates spelt in three bytes each, as some Java clients send them.
fn utf8_with_surrogates(mut bytes: &[u8], text: &mut String) -> Result<()> {
    while let Some(chunk) = bytes.utf8_chunks().next() {
        text.push_str(chunk.valid());
        bytes = &bytes[chunk.valid().len()..];
        let mut units = Vec::new();
        while let [0xED, high @ 0xA0..=0xBF, low @ 0x80..=0xBF, ref rest @ ..] = *bytes {
            units.push(0xD000 | u16::from(high & 0x3F) << 6 | u16::from(low & 0x3F));
            bytes = rest;
        }
        if units.is_empty() && !bytes.is_empty() {
            return Err(Error::undecodable("text that is not valid UTF-8, as its column's character set says"));
        }
        text.push_str(&String::from_utf16_lossy(&units));
    }
    Ok(())
}

impl fmt::Debug for Charset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl Serialize for Charset {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

impl<'de> Deserialize<'de> for Charset {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        let name = String::deserialize(deserializer)?;
        Self::named(&name).ok_or_else(|| serde::de::Error::custom(format!("unknown character set {name}")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_few_emoji_have_spellings_that_all_decode_to_them() {
        let spellings = Charset::UTF8MB4.spellings("é😀x𠀋").unwrap_or_default();
        let decoded: Vec<_> = spellings.iter().map(|bytes| Charset::UTF8MB4.lossy(bytes)).collect();
        assert_eq!(decoded, ["é😀x𠀋"; 4]);
        assert_eq!(spellings.iter().map(Vec::len).collect::<Vec<_>>(), [11, 13, 13, 15]);
        assert_eq!(Charset::UTF8MB4.spellings(&"😀".repeat(7)), None);
    }
}
