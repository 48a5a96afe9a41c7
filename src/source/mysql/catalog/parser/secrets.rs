//! Finds the credentials in DDL, so that they are neither published nor stored.
//!
//! Engines that reach other servers take them in `CONNECTION`, in options of their own and in comments. The server also
//! prints the options of an engine that is not loaded inside `/* */`.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

use fancy_regex::Regex;

use super::ParseSettings;
use super::lexer::{Lexer, Token, TokenKind};
use crate::source::mysql::catalog::credentials::{MASK, SECRET_WORDS, has_secret, pattern};
use crate::source::mysql::catalog::{Charset, ServerVersion};

/// A part of a statement, and what is shown in its place.
pub type Redaction = (Range<usize>, String);

/// In the order in which they stand.
pub fn redactions(sql: &[u8], parse_settings: &ParseSettings) -> Vec<Redaction> {
    let mut lexer = Lexer::new(sql, parse_settings);
    let mut found = Vec::new();
    // The last token but `=`, and whether one has followed it.
    let mut name = None::<Token>;
    let mut is_assigned = false;
    // Labels and defaults are a column's values, which its rows show anyway.
    let mut in_labels = false;
    // In an expression, `token = 5` is no option.
    let mut expression_depth = 0_usize;
    loop {
        while let Some(comment) = lexer.comment() {
            if has_secret(&parse_settings.charset.lossy(&sql[comment.clone()])) {
                found.push((comment, format!("/* {MASK} */")));
            }
        }
        let token = lexer.token();
        let follows = |words: &[&str]| name.is_some_and(|name| name.is_any(words));
        let shown = match token.kind {
            TokenKind::End => return found,
            TokenKind::Broken => Some(MASK.into()),
            TokenKind::Text if in_labels || follows(&["DEFAULT"]) => None,
            TokenKind::Text => shown_value(name.filter(|_| expression_depth == 0), token, parse_settings),
            // An engine's option takes a bare word or a number too.
            TokenKind::Word | TokenKind::Quoted | TokenKind::Number if is_assigned && expression_depth == 0 => {
                shown_value(name, token, parse_settings)
            }
            _ => None,
        };
        found.extend(shown.map(|shown| (token.start..token.start + token.bytes.len(), format!("'{shown}'"))));
        in_labels = if token.is("(") { follows(&["ENUM", "SET"]) } else { in_labels && !token.is(")") };
        let opens = token.is("(") && (expression_depth > 0 || follows(&["CHECK", "AS", "DEFAULT"]));
        expression_depth = (expression_depth + usize::from(opens)).saturating_sub(usize::from(token.is(")")));
        is_assigned = token.is("=");
        if !is_assigned {
            name = Some(token);
        }
    }
}

/// What stands for the value of the option `name`, unless it can be shown as it is.
fn shown_value(name: Option<Token>, value: Token, parse_settings: &ParseSettings) -> Option<String> {
    static SECRET_OPTION: LazyLock<Regex> = LazyLock::new(|| pattern(&format!("(?:{SECRET_WORDS}|^http|^uri)$")));
    let content = |token: Token| parse_settings.charset.lossy(&token.unquoted(parse_settings));
    let name = name.filter(Token::is_name).map(content).unwrap_or_default();
    let value = content(value);
    if name.eq_ignore_ascii_case("CONNECTION") {
        shown_connection(&value)
    } else {
        (SECRET_OPTION.is_match(&name).unwrap_or(true) || has_secret(&value)).then(|| MASK.into())
    }
}

/// The name of a server and a plain URL are shown, but for a password. Any other form may have one anywhere.
fn shown_connection(value: &str) -> Option<String> {
    static WITHOUT_PASSWORD: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"^(?:mysql://\w+@[\w.-]+(?::\d+)?/)?[\w./-]*$"));
    static URL: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(\w+://[\w.-]*:).*(@[\w.-]+(?::\d+)?/[\w./-]*)$"));
    if WITHOUT_PASSWORD.is_match(value).unwrap_or(false) {
        return None;
    }
    Some(URL.captures(value).ok().flatten().map_or(MASK.into(), |parts| format!("{}{MASK}{}", &parts[1], &parts[2])))
}

/// The text that is logged with rows. That of `CREATE TABLE ... SELECT` has the table's options.
pub fn shown_query(sql: &[u8], server: ServerVersion) -> Cow<'_, str> {
    let parse_settings =
        ParseSettings { server, sql_mode: 0, charset: Charset::UTF8MB4, database: String::new(), folds_names: false };
    if Lexer::new(sql, &parse_settings).token().is_any(&["CREATE", "SET"]) {
        return show(sql, 0..sql.len(), &redactions(sql, &parse_settings), &parse_settings).into();
    }
    String::from_utf8_lossy(sql)
}

/// A part of a statement as it may be shown.
pub fn show(sql: &[u8], span: Range<usize>, redactions: &[Redaction], parse_settings: &ParseSettings) -> String {
    let plain = |span: Range<usize>| parse_settings.charset.lossy(sql.get(span).unwrap_or_default());
    let later = &redactions[redactions.partition_point(|(secret, _)| secret.end <= span.start)..];
    let mut text = String::new();
    let mut at = span.start;
    for (secret, shown) in later.iter().take_while(|(secret, _)| secret.start < span.end) {
        text += &plain(at..secret.start);
        text += shown;
        at = secret.end;
    }
    text + &plain(at..span.end)
}
