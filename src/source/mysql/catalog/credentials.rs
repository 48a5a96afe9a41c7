//! Recognises credentials in free text, such as a comment on a table.

use std::sync::LazyLock;

use fancy_regex::Regex;

pub const MASK: &str = "***";
pub const SECRET_WORDS: &str = "password|passwd|pwd|secret|token|(?:access|api)_?key";

pub fn pattern(source: &str) -> Regex {
    Regex::new(&format!("(?is){source}")).expect("the pattern is a constant")
}

/// Whether free text has a credential in a form that a program would read: in a URL, as `PWD=x`, as Spider's
/// `password "x"`, as a member of JSON, or in an account statement. Prose about passwords has none.
pub fn has_secret(text: &str) -> bool {
    static FORMS: LazyLock<Regex> = LazyLock::new(|| {
        pattern(&format!(
            r#"://[^\s/:]*:\S*@|identified\s+(?:by|with|via)\W.*['"]|connection\s*=?\s*['"][^'"]*[:=@]|(?:{SECRET_WORDS})(?:\w*`?\s*=|[\s\\(]*(?:"[^"]*"|'[^']*')|\\*"\s*:)"#
        ))
    });
    FORMS.is_match(text).unwrap_or(true)
}

/// A comment as it may be shown.
pub fn redacted(text: String) -> String {
    if has_secret(&text) { MASK.into() } else { text }
}
