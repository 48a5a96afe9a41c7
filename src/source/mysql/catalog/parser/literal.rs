//! A label or a default: a constant, or an expression that is skipped.

use super::cursor::{Parsed, TokenCursor};
use super::lexer::TokenKind;
use super::syntax::Literal;
use crate::source::mysql::catalog::Charset;
use crate::source::mysql::catalog::datetime::{self, Civil};

/// The words after which an expression goes on, so that `END` is a column's name.
const BEFORE_OPERAND: &[&str] =
    &["CASE", "WHEN", "THEN", "ELSE", "AND", "OR", "XOR", "NOT", "BETWEEN", "LIKE", "DIV", "MOD", "BINARY", "INTERVAL"];

pub fn literal(cursor: &mut TokenCursor) -> Parsed<Literal> {
    // MariaDB stores a constant in parentheses as the constant, MySQL as an expression.
    if cursor.parse_settings.server.mariadb && cursor.token.is("(") {
        let mut inner = cursor.clone();
        if let Some(constant) = enclosed(&mut inner) {
            *cursor = inner;
            return Ok(constant);
        }
    }
    bare_literal(cursor)
}

/// `None` unless only parentheses and a number's signs stand around one value.
fn enclosed(cursor: &mut TokenCursor) -> Option<Literal> {
    let mut depth = 0_usize;
    let mut negative = false;
    while cursor.token.is_any(&["(", "-", "+"]) {
        let token = cursor.advance();
        depth += usize::from(token.is("("));
        negative ^= token.is("-");
    }
    let constant = match bare_literal(cursor).ok()? {
        Literal::Number(digits) if negative => Literal::Number(format!("-{digits}")),
        Literal::Expression => return None,
        _ if negative => return None,
        constant => constant,
    };
    (0..depth).all(|_| cursor.eat(")")).then_some(constant)
}

fn bare_literal(cursor: &mut TokenCursor) -> Parsed<Literal> {
    let parse_settings = cursor.parse_settings;
    if cursor.eat("{") {
        return escaped_moment(cursor);
    }
    if pass_expression(cursor)? {
        return Ok(Literal::Expression);
    }
    let mut charset = None;
    let mut is_moment = false;
    if cursor.token.kind == TokenKind::Word
        && matches!(cursor.second().kind, TokenKind::Text | TokenKind::Hex | TokenKind::Bits)
    {
        is_moment = cursor.token.is_any(&["DATE", "TIMESTAMP"]);
        let word = cursor.word_or_text();
        charset = if word.eq_ignore_ascii_case("N") { Some(Charset::UTF8MB3) } else { introducer(&word) };
    }
    let negative = cursor.eat("-");
    cursor.eat("+");
    let token = cursor.token;
    if token.kind == TokenKind::Text {
        let mut bytes = Vec::new();
        while cursor.token.kind == TokenKind::Text {
            bytes.extend(cursor.advance().unquoted(parse_settings));
        }
        return Ok(if is_moment {
            moment(&bytes)
        } else {
            Literal::Text(bytes, charset.unwrap_or(parse_settings.charset))
        });
    }
    if cursor.eat("\\ N") {
        return Ok(Literal::Null);
    }
    if cursor.ends_clause() {
        return Err(cursor.expected("a value"));
    }
    cursor.skip()?;
    while token.is_name() && cursor.eat(".") {
        cursor.advance();
    }
    if token.is_name() && cursor.token.is("(") {
        cursor.skip()?;
    }
    let digits = || token.bytes.iter().skip(2).filter_map(|&digit| char::from(digit).to_digit(16));
    // To MariaDB `x'31'` is always a string, and only `0x31` may be a number.
    let is_string = parse_settings.server.mariadb && token.kind == TokenKind::Hex && token.bytes.ends_with(b"'");
    let binary = |bytes| match charset.or(is_string.then_some(Charset::BINARY)) {
        Some(charset) => Literal::Text(bytes, charset),
        None => Literal::Binary(bytes),
    };
    Ok(match token.kind {
        TokenKind::Number => {
            Literal::Number(format!("{}{}", if negative { "-" } else { "" }, String::from_utf8_lossy(token.bytes)))
        }
        TokenKind::Hex => binary(pack(digits().collect(), 4)),
        TokenKind::Bits => binary(pack(digits().collect(), 1)),
        _ if token.is("NULL") => Literal::Null,
        _ if token.is_any(&["TRUE", "FALSE"]) => Literal::Truth(String::from_utf8_lossy(token.bytes).into_owned()),
        _ if token.is_any(&["CURRENT_TIMESTAMP", "NOW", "LOCALTIME", "LOCALTIMESTAMP"]) => Literal::Now,
        _ => Literal::Expression,
    })
}

/// Skips one of the expressions of several words that MariaDB takes without parentheses, if one comes next.
fn pass_expression(cursor: &mut TokenCursor) -> Parsed<bool> {
    if cursor.eat_any(&["NEXT VALUE FOR", "PREVIOUS VALUE FOR"]) {
        cursor.table_name()?;
    } else if cursor.eat_any(&["@ @", "@"]) {
        cursor.advance();
        while cursor.eat(".") {
            cursor.advance();
        }
    } else if cursor.eat("CASE") {
        let mut depth = 1_usize;
        let mut awaits_operand = true;
        while depth > 0 {
            let token = cursor.token;
            cursor.skip()?;
            depth = depth + usize::from(token.is("CASE")) - usize::from(token.is("END") && !awaits_operand);
            awaits_operand =
                token.is_any(BEFORE_OPERAND) || (token.kind == TokenKind::Symbol && !token.is_any(&["(", "}"]));
        }
    } else {
        return Ok(false);
    }
    Ok(true)
}

/// ODBC's `{d '2020-01-02'}`, after its brace.
fn escaped_moment(cursor: &mut TokenCursor) -> Parsed<Literal> {
    let is_time = cursor.advance().is("t");
    let bytes = (cursor.token.kind == TokenKind::Text).then(|| cursor.advance().unquoted(cursor.parse_settings));
    while !cursor.eat("}") {
        cursor.skip()?;
    }
    Ok(match bytes {
        Some(bytes) if is_time => Literal::Text(bytes, Charset::LATIN1),
        Some(bytes) => moment(&bytes),
        None => Literal::Expression,
    })
}

/// A `DATE` or `TIMESTAMP` literal as the server spells it.
fn moment(bytes: &[u8]) -> Literal {
    let written = String::from_utf8_lossy(bytes);
    let mut text = written.to_string();
    if let Some((civil, None)) = Civil::parse(&written) {
        let digits = written.rsplit_once('.').filter(|_| written.contains(':')).map_or(0, |(_, digits)| digits.len());
        text.clear();
        civil.spell(datetime::has_date_and_time(&written).then_some(digits.min(6) as u8), &mut text);
    }
    Literal::Text(text.into(), Charset::LATIN1)
}

fn introducer(word: &str) -> Option<Charset> {
    Charset::named(word.strip_prefix('_')?)
}

/// Packs digits of `bits` bits each into bytes, filling the first byte up with zeros.
fn pack(digits: Vec<u32>, bits: usize) -> Vec<u8> {
    let byte = |digits: &[u32]| digits.iter().fold(0, |byte, digit| byte << bits | digit) as u8;
    digits.rchunks(8 / bits).rev().map(byte).collect()
}
