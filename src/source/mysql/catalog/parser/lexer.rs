//! Splits a statement into tokens, one at a time, as the server that ran it did.
//!
//! It works on the client's bytes, since a binary literal is text in no character set.

use std::ops::Range;

use super::ParseSettings;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TokenKind {
    /// A keyword or a bare name.
    Word,
    /// A name in quotes, which are part of the token.
    Quoted,
    /// A string in quotes, which are part of the token.
    Text,
    Number,
    /// `0xFF` or `x'FF'`.
    Hex,
    /// `0b10` or `b'10'`.
    Bits,
    Symbol,
    /// A quote that is never closed.
    Broken,
    End,
}

#[derive(Clone, Copy, Debug)]
pub struct Token<'a> {
    pub kind: TokenKind,
    pub bytes: &'a [u8],
    pub start: usize,
}

impl Token<'_> {
    /// A quoted token is never a keyword, since its quotes are part of it.
    pub fn is(&self, word: &str) -> bool {
        self.bytes.eq_ignore_ascii_case(word.as_bytes())
    }

    pub fn is_any(&self, words: &[&str]) -> bool {
        words.iter().any(|word| self.is(word))
    }

    pub fn is_name(&self) -> bool {
        matches!(self.kind, TokenKind::Word | TokenKind::Quoted)
    }

    /// What stands between the quotes, with its escapes undone.
    pub fn unquoted(&self, parse_settings: &ParseSettings) -> Vec<u8> {
        let (TokenKind::Quoted | TokenKind::Text, [quote, inner @ .., _]) = (self.kind, self.bytes) else {
            return self.bytes.to_vec();
        };
        let escapes = self.kind == TokenKind::Text && parse_settings.has_backslash_escapes();
        let mut rest = inner;
        let mut content = Vec::with_capacity(inner.len());
        while !rest.is_empty() {
            let (character, length): (&[u8], _) = match rest {
                [b'\\', escaped, ..] if escapes => match escaped {
                    b'0' => (b"\0", 2),
                    b'b' => (b"\x08", 2),
                    b'n' => (b"\n", 2),
                    b'r' => (b"\r", 2),
                    b't' => (b"\t", 2),
                    b'Z' => (b"\x1A", 2),
                    b'%' | b'_' => (&rest[..2], 2),
                    _ => (&rest[1..2], 2),
                },
                [first, _, ..] if first == quote => (&rest[..1], 2),
                _ => (&rest[..parse_settings.charset.width(rest)], parse_settings.charset.width(rest)),
            };
            content.extend_from_slice(character);
            rest = &rest[length..];
        }
        content
    }
}

#[derive(Clone)]
pub struct Lexer<'a> {
    pub sql: &'a [u8],
    parse_settings: &'a ParseSettings,
    at: usize,
    /// Inside a versioned comment whose content counts.
    versioned: bool,
    /// Where the last name ended: a dot there separates names, and what follows that dot is a name too.
    name_end: Option<usize>,
}

fn in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | 0x80..)
}

fn digits(bytes: &[u8]) -> usize {
    bytes.iter().take_while(|byte| byte.is_ascii_digit()).count()
}

impl<'a> Lexer<'a> {
    pub fn new(sql: &'a [u8], parse_settings: &'a ParseSettings) -> Self {
        Self { sql, parse_settings, at: 0, versioned: false, name_end: None }
    }

    pub fn token(&mut self) -> Token<'a> {
        while self.comment().is_some() {}
        let start = self.at;
        let rest = &self.sql[self.at..];
        let qualified = self.name_end.is_some_and(|end| end + 1 == start && self.sql.get(end) == Some(&b'.'));
        let (kind, length) = match *rest {
            [] => (TokenKind::End, 0),
            [b'`', ..] => self.quoted(rest, TokenKind::Quoted),
            [b'"', ..] if self.parse_settings.has_ansi_quotes() => self.quoted(rest, TokenKind::Quoted),
            [b'"' | b'\'', ..] => self.quoted(rest, TokenKind::Text),
            [prefix @ (b'x' | b'X' | b'b' | b'B'), b'\'', ..] => {
                let kind = if prefix.eq_ignore_ascii_case(&b'x') { TokenKind::Hex } else { TokenKind::Bits };
                let (kind, length) = self.quoted(&rest[1..], kind);
                (kind, length + 1)
            }
            [b'0'..=b'9', ..] if !qualified => self.number(rest),
            [b'.', b'0'..=b'9', ..] if self.name_end != Some(start) => self.number(rest),
            [first, ..] if in_word(first) => (TokenKind::Word, self.word(rest)),
            _ => (TokenKind::Symbol, 1),
        };
        self.at += length;
        let token = Token { kind, bytes: &rest[..length], start };
        // `DEFAULT.5` is a keyword and a number.
        if token.is_name() && !token.is("DEFAULT") {
            self.name_end = Some(self.at);
        }
        token
    }

    fn word(&self, rest: &[u8]) -> usize {
        let mut length = 0;
        while rest.get(length).copied().is_some_and(in_word) {
            length += self.parse_settings.charset.width(&rest[length..]);
        }
        length
    }

    /// A number, or a name that starts with a digit.
    fn number(&self, rest: &[u8]) -> (TokenKind, usize) {
        let word = self.word(rest);
        match &rest[..word] {
            [b'0', b'x', hex @ ..] if !hex.is_empty() && hex.iter().all(u8::is_ascii_hexdigit) => {
                return (TokenKind::Hex, word);
            }
            [b'0', b'b', bits @ ..] if !bits.is_empty() && bits.iter().all(|bit| b"01".contains(bit)) => {
                return (TokenKind::Bits, word);
            }
            _ => {}
        }
        let whole = digits(rest);
        let mut length = whole;
        if rest.get(length) == Some(&b'.') {
            length += 1 + digits(&rest[length + 1..]);
        }
        match &rest[length..] {
            [b'e' | b'E', b'+' | b'-', exponent @ ..] if digits(exponent) > 0 => length += 2 + digits(exponent),
            [b'e' | b'E', exponent @ ..] if digits(exponent) > 0 => length += 1 + digits(exponent),
            _ => {}
        }
        if length == whole && word > whole { (TokenKind::Word, word) } else { (TokenKind::Number, length) }
    }

    fn quoted(&self, rest: &[u8], kind: TokenKind) -> (TokenKind, usize) {
        let escapes = kind == TokenKind::Text && self.parse_settings.has_backslash_escapes();
        let mut length = 1;
        while let Some(tail) = rest.get(length..) {
            length += match *tail {
                [] => break,
                [first, second, ..] if first == rest[0] && second == first => 2,
                [first, ..] if first == rest[0] => return (kind, length + 1),
                [b'\\', ..] if escapes => 2,
                _ => self.parse_settings.charset.width(tail),
            };
        }
        (TokenKind::Broken, rest.len())
    }

    /// Skips blanks and the next comment; `None` if a token comes first.
    pub fn comment(&mut self) -> Option<Range<usize>> {
        loop {
            let rest = &self.sql[self.at..];
            self.at += match rest {
                [b' ' | b'\t'..=b'\r', ..] => 1,
                [b'#', ..] | [b'-', b'-'] | [b'-', b'-', 0..=b' ', ..] => {
                    return Some(self.pass(memchr::memchr(b'\n', rest).unwrap_or(rest.len())));
                }
                [b'*', b'/', ..] if self.versioned => {
                    self.versioned = false;
                    2
                }
                [b'/', b'*', comment @ ..] => match self.marker(comment) {
                    Some(length) => {
                        self.versioned = true;
                        2 + length
                    }
                    None => {
                        return Some(self.pass(memchr::memmem::find(comment, b"*/").map_or(rest.len(), |end| end + 4)));
                    }
                },
                _ => return None,
            };
        }
    }

    fn pass(&mut self, length: usize) -> Range<usize> {
        self.at += length;
        self.at - length..self.at
    }

    /// The length of a comment's `!80000` or `M!100300`, if this server runs what follows.
    fn marker(&self, comment: &[u8]) -> Option<usize> {
        let server = self.parse_settings.server;
        let (for_mariadb, rest) = match comment {
            [b'!', rest @ ..] => (false, rest),
            [b'M', b'!', rest @ ..] if server.mariadb => (true, rest),
            _ => return None,
        };
        let length = match digits(rest) {
            0..=4 => 0,
            5 => 5,
            6.. if server.mariadb || (server.number >= 80034 && rest.get(6).is_some_and(u8::is_ascii_whitespace)) => 6,
            _ => 5,
        };
        let version = rest[..length].iter().fold(0, |version, digit| version * 10 + u32::from(digit - b'0'));
        let only_mysql = server.mariadb && !for_mariadb && (50700..100_000).contains(&version);
        (version <= server.number && !only_mysql).then_some(comment.len() - rest.len() + length)
    }
}
