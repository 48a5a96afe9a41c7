//! The database's encoding, in which the plugins send text.
//!
//! decoderbufs and wal2json never convert. pgoutput would, but then one character without a Unicode equivalent blocks
//! the slot, whatever its table. So the stream is read as it is stored, and only captured values are converted. The
//! mapping is the server's own, which makes the result what SELECT gives.

use std::borrow::Cow;

use crate::client::postgres::Session;
use crate::model::{Error, Result, Rows, Value};

/// Tries every byte sequence that can be a character. Those of several bytes are all EUC, with its two shift bytes.
const CHARACTERS: &str = "DO $$
DECLARE
    source name := pg_catalog.getdatabaseencoding();
    width int := pg_catalog.pg_encoding_max_length(pg_catalog.pg_char_to_encoding(source));
    code text; mapped text; pairs text[];
BEGIN
    FOR code IN
        SELECT to_hex(byte) FROM generate_series(128, 255) byte WHERE width = 1
        UNION ALL SELECT '8e' || to_hex(byte) FROM generate_series(161, 254) byte WHERE width = 3
        UNION ALL SELECT shift || to_hex(first) || to_hex(second)
            FROM unnest('{\"\",8f,8ea1,8ea2,8ea3,8ea4,8ea5,8ea6,8ea7}'::text[]) shift,
                generate_series(161, 254) first, generate_series(161, 254) second
            WHERE 2 + length(shift) / 2 <= width
    LOOP
        BEGIN
            mapped := encode(pg_catalog.convert(decode(code, 'hex'), source, 'UTF8'), 'hex');
        EXCEPTION WHEN untranslatable_character OR character_not_in_repertoire THEN
            CONTINUE;
        END;
        pairs := array_append(pairs, code || ':' || mapped);
    END LOOP;
    PERFORM pg_catalog.set_config('rowtide.characters', array_to_string(pairs, ' '), true);
END $$; SELECT pg_catalog.current_setting('rowtide.characters')";

#[derive(Debug, Default)]
pub struct Charset {
    /// The characters beyond ASCII, by their bytes as one number. `None` where text is taken as UTF-8.
    characters: Option<foldhash::HashMap<u32, Box<str>>>,
}

impl Charset {
    pub async fn fetch(session: &Session) -> Result<Self> {
        if matches!(session.encoding.as_str(), "UTF8" | "SQL_ASCII") {
            return Ok(Self::default());
        }
        let doing = format!("reading the server's mapping of {} in PL/pgSQL", session.encoding);
        let pairs: String = session.value(CHARACTERS).await.map_err(|error| error.during(&doing))?;
        let parse = |pair: &str| {
            let (code, mapped) = pair.split_once(':')?;
            Some((u32::from_str_radix(code, 16).ok()?, String::from_utf8(hex::decode(mapped).ok()?).ok()?.into()))
        };
        let characters = pairs.split(' ').map(parse).collect::<Option<_>>();
        Ok(Self { characters: Some(characters.ok_or_else(|| Error::undecodable("the answer").during(&doing))?) })
    }

    /// `None` if Unicode has no equivalent of some byte.
    #[inline]
    pub fn decode<'a>(&self, bytes: &'a [u8]) -> Option<Cow<'a, str>> {
        match &self.characters {
            Some(characters) if !bytes.is_ascii() => convert(characters, bytes).map(Cow::Owned),
            _ => simdutf8::basic::from_utf8(bytes).ok().map(Cow::Borrowed),
        }
    }

    /// A name that cannot be converted may be an uncaptured table's, so it gets replacement characters.
    pub fn name(&self, bytes: &[u8]) -> String {
        self.decode(bytes).unwrap_or_else(|| String::from_utf8_lossy(bytes)).into_owned()
    }

    /// Pushes a value that `decode` has refused. Its text has `\xNN` for each byte that is no character's.
    #[cold]
    pub fn push_unconvertible(&self, rows: &mut Rows, mut bytes: &[u8]) {
        let mut text = String::new();
        while let [first, ..] = bytes {
            let character = (1..=4).find_map(|width| Some((self.decode(bytes.get(..width)?)?, width)));
            let (spelling, width) = character.unwrap_or_else(|| (format!("\\x{first:02x}").into(), 1));
            text.push_str(&spelling);
            bytes = &bytes[width..];
        }
        rows.push_inexact_with("bytes that stand for no Unicode text", &text, |rows| rows.push(Value::Null));
    }
}

/// No character's bytes are the start of another's.
fn convert(characters: &foldhash::HashMap<u32, Box<str>>, bytes: &[u8]) -> Option<String> {
    let mut text = String::with_capacity(bytes.len() * 3 / 2);
    let mut code = 0_u32;
    for &byte in bytes {
        if code == 0 && byte.is_ascii() {
            text.push(byte.into());
            continue;
        }
        code = code.checked_mul(256)? + u32::from(byte);
        if let Some(character) = characters.get(&code) {
            text.push_str(character);
            code = 0;
        }
    }
    (code == 0).then_some(text)
}
