//! Names and values as SQL text.

use crate::model::TableName;

pub use postgres_protocol::escape::{escape_identifier as identifier, escape_literal as literal};

pub fn table(name: &TableName) -> String {
    format!("{}.{}", identifier(&name.namespace), identifier(&name.name))
}

/// A string in a replication command, whose grammar knows no backslash escapes.
pub fn command_string(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// Splits a name as the server prints it, such as `public."Order Lines"`, into its unquoted parts.
pub fn name_parts(printed: &str) -> Vec<String> {
    let mut parts = Vec::new();
    let mut part = String::new();
    let mut quoted = false;
    let mut characters = printed.chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            '"' if quoted && characters.next_if_eq(&'"').is_some() => part.push('"'),
            '"' => quoted = !quoted,
            '.' if !quoted => parts.push(std::mem::take(&mut part)),
            other => part.push(other),
        }
    }
    parts.push(part);
    parts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quoted_names_come_back_as_they_were() {
        let name = TableName::new("a.b", "say \"hi\"; --");
        assert_eq!(name_parts(&table(&name)), [name.namespace, name.name]);
        assert_eq!(name_parts("public.plain"), ["public", "plain"]);
    }
}
