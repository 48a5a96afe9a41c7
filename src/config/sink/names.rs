//! The names that Kafka allows a topic.

use crate::config::Options;

/// A connector's name, fit for a topic or a directory.
pub fn escape(name: &str) -> String {
    let only_dots = name.bytes().all(|byte| byte == b'.');
    name.bytes()
        .map(
            |byte| {
                if is_topic_byte(byte) && !only_dots { char::from(byte).to_string() } else { format!("_{byte:02x}") }
            },
        )
        .collect()
}

fn is_topic_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"._-".contains(&byte)
}

pub const TOPIC_NAME_RULE: &str = "a topic's name has at most 249 letters, digits, dots, hyphens and underscores";

pub fn is_topic_name(name: &str) -> bool {
    !matches!(name, "" | "." | "..") && name.len() <= 249 && name.bytes().all(is_topic_byte)
}

pub fn topic_name(options: &mut Options, option: &str, doc: &'static str) -> Option<String> {
    let name = options.optional(option, doc)?;
    if !is_topic_name(&name) {
        options.fault(option, format!("Kafka does not allow `{name}`; {TOPIC_NAME_RULE}"));
    }
    Some(name)
}
