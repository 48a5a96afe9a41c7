//! Masks, hashes, truncation and source types, by column.

use openssl::hash::MessageDigest;
use secrecy::SecretString;

use crate::config::{Options, Patterns};

#[derive(Clone, Debug)]
pub struct Hash {
    algorithm: String,
    pub salt: SecretString,
    /// The first version hashes the text as Java serializes it.
    pub serialized: bool,
}

impl Hash {
    pub fn digest(&self) -> Option<MessageDigest> {
        MessageDigest::from_name(&self.algorithm)
    }
}

#[derive(Clone, Debug)]
pub enum Mask {
    Stars(usize),
    Hash(Hash),
    Truncate(usize),
}

#[derive(Clone, Debug)]
pub struct ColumnRules {
    /// The first that matches applies, and those that hide more come first.
    pub masks: Vec<(Patterns, Mask)>,
    pub text_columns: Patterns,
    /// `text_columns` as the config spells it, so that a remedy can add to the list.
    pub text_list: Option<String>,
    pub propagated_columns: Patterns,
    pub propagated_types: Patterns,
    /// Some source type is propagated, and the stream is pgoutput's.
    pub shows_pgoutput_types: bool,
}

impl ColumnRules {
    pub const AS_TEXT: &str = "column.publish.as.text";

    /// The mask of the column that has these `schema.table.column` names.
    pub fn mask_of(&self, labels: impl IntoIterator<Item = String>) -> Option<&Mask> {
        let labels = Vec::from_iter(labels);
        let applies = |columns: &Patterns| labels.iter().any(|label| columns.matches(label));
        self.masks.iter().find(|(columns, _)| applies(columns)).map(|(_, mask)| mask)
    }

    pub(super) fn read(options: &mut Options) -> Self {
        let stars = "Patterns of the columns to replace by N asterisks.";
        let truncate = "Patterns of the columns to cut to N characters or bytes.";
        let mut masks = read_lengths(options, "column.mask.with.", Mask::Stars, stars);
        masks.extend(read_hashes(options));
        masks.extend(read_lengths(options, "column.truncate.to.", Mask::Truncate, truncate));
        if !masks.is_empty() && options.peek("include.query").is_some_and(|on| on.eq_ignore_ascii_case("true")) {
            options.warn("include.query", "has no effect beside a column's mask, since statements show its values");
        }
        let text_columns = options.patterns(
            Self::AS_TEXT,
            "Patterns of the columns to publish as text, which holds every value of any type.",
        );
        let text_list = options.peek(Self::AS_TEXT).map(String::from);
        let propagated_columns = options.patterns(
            "column.propagate.source.type",
            "Patterns of the columns whose schema shows the database's type.",
        );
        let propagated_types =
            options.patterns("datatype.propagate.source.type", "The same, by patterns of `schema.table.type` names.");
        let shows_pgoutput_types = !(propagated_columns.is_empty() && propagated_types.is_empty())
            && options.peek("plugin.name").is_some_and(|plugin| plugin.eq_ignore_ascii_case("pgoutput"));
        Self { masks, text_columns, text_list, propagated_columns, propagated_types, shows_pgoutput_types }
    }
}

fn read_lengths(
    options: &mut Options,
    prefix: &str,
    mask: fn(usize) -> Mask,
    doc: &'static str,
) -> Vec<(Patterns, Mask)> {
    const LONGEST: usize = 1 << 30;
    let mut masks = Vec::new();
    for (rest, patterns) in options.family(prefix, "N.chars", doc) {
        let name = format!("{prefix}{rest}");
        match rest.strip_suffix(".chars").and_then(|length| length.parse().ok()).filter(|&length| length <= LONGEST) {
            Some(length) => masks.push((options.compile(&name, &patterns), mask(length))),
            None => options.fault(&name, format!("write it as {prefix}N.chars, with N from 0 to {LONGEST}")),
        }
    }
    masks
}

fn read_hashes(options: &mut Options) -> Vec<(Patterns, Mask)> {
    // The salt is part of the option's name, so messages leave the name's end out.
    const NAME: &str = "column.mask.hash.*";
    let doc = "Patterns of the columns to replace by a salted hash. `v2.` before the algorithm hashes plain UTF-8.";
    let mut masks = Vec::new();
    for (rest, patterns) in options.family("column.mask.hash.", "ALGORITHM.with.salt.SALT", doc) {
        let second = rest.strip_prefix("v2.");
        let Some((java_name, salt)) = second.unwrap_or(&rest).split_once(".with.salt.") else {
            options.fault(NAME, "names no salt; write it as column.mask.hash.v2.SHA-256.with.salt.SALT");
            continue;
        };
        let algorithm = match java_name.to_ascii_uppercase().as_str() {
            "SHA" => "SHA1".into(),
            name => name.replace("SHA-", "SHA").replace('/', "-").replace('\0', "?"),
        };
        let hash = Hash { algorithm, salt: salt.into(), serialized: second.is_none() };
        if hash.digest().is_none() {
            options.fault(NAME, format!("`{java_name}` is not a known hash algorithm; use one such as SHA-256"));
        }
        masks.push((options.compile(NAME, &patterns), Mask::Hash(hash)));
    }
    masks
}
