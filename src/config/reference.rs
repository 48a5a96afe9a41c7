//! Makes `docs/options.md` from the declarations, and fails while the page differs.

use std::collections::BTreeSet;
use std::fmt::Write;

use super::options::{Declaration, Support};
use super::{old_names, unknown};

const INTRODUCTION: &str = "\
# Options

<!-- Generated from the code by `UPDATE_DOCS=1 cargo test --lib options_page`. -->

Names and defaults are Debezium's. Each option is honoured, [without effect](#without-effect) or [refused](#refused).
[Configuration](reference/configuration.md) gives the syntax. [Transforms](reference/transforms.md),
[Avro](reference/formats.md#avro) and [workers](reference/serve.md#worker-options) have further options.
";

/// An option as the PostgreSQL and the MySQL connector declare it: one entry where they agree, else one each.
struct Entry {
    declaration: Declaration,
    only: Option<&'static str>,
}

/// The names in one row, and their database unless both have them or the section's title names it.
fn names(row: &[&Entry]) -> String {
    let Declaration { section, support, .. } = &row[0].declaration;
    let only = row[0].only.filter(|only| *support != Support::Honoured || !section.contains(only));
    let names = code(row.iter().map(|entry| entry.declaration.name.as_str()));
    format!("{names}{}", only.map(|only| format!(" ({only})")).unwrap_or_default())
}

fn entries() -> Vec<Entry> {
    // Where two parts read an option, the first describes it.
    let [postgres, mysql] = ["Postgres", "MySql"].map(|class| {
        let mut declarations = unknown::declarations(class);
        let mut seen = BTreeSet::new();
        declarations.retain(|declaration| seen.insert(declaration.name.clone()));
        declarations
    });
    let mut entries: Vec<Entry> = Vec::new();
    for (engine, own, other) in [("PostgreSQL", &postgres, &mysql), ("MySQL", &mysql, &postgres)] {
        for declaration in own {
            if !entries.iter().any(|entry| entry.declaration == *declaration) {
                let shared = other.contains(declaration);
                entries.push(Entry { declaration: declaration.clone(), only: (!shared).then_some(engine) });
            }
        }
    }
    entries
}

fn code<'a>(values: impl IntoIterator<Item = &'a str>) -> String {
    let values = values.into_iter().filter(|value| !value.is_empty());
    values
        .map(|value| if value.starts_with('(') { value.into() } else { format!("`{value}`") })
        .collect::<Vec<_>>()
        .join(", ")
}

fn table<const N: usize>(
    page: &mut String,
    title: &str,
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) {
    writeln!(page, "\n## {title}\n\n| {} |\n{}|", header.join(" | "), "|---".repeat(N)).unwrap();
    for row in rows {
        writeln!(page, "| {} |", row.map(|cell| cell.replace('|', "\\|")).join(" | ")).unwrap();
    }
}

/// Groups in the order of their first members.
fn grouped<'a, K: PartialEq>(
    entries: impl IntoIterator<Item = &'a Entry>,
    key: impl Fn(&'a Entry) -> K,
) -> Vec<(K, Vec<&'a Entry>)> {
    let mut groups: Vec<(_, Vec<_>)> = Vec::new();
    for entry in entries {
        let key = key(entry);
        match groups.iter_mut().find(|(other, _)| *other == key) {
            Some((_, members)) => members.push(entry),
            None => groups.push((key, vec![entry])),
        }
    }
    groups
}

/// Options that differ only in their names share a row.
fn rows<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> impl Iterator<Item = (String, &'a Declaration)> {
    let groups = grouped(entries, |Entry { declaration, only }| {
        (declaration.doc, &declaration.default, &declaration.choices, only)
    });
    groups.into_iter().map(|(_, row)| (names(&row), &row[0].declaration))
}

fn page() -> String {
    let entries = entries();
    let with = |support| entries.iter().filter(move |entry| entry.declaration.support == support);
    let mut page = String::from(INTRODUCTION);

    let mut sections = grouped(with(Support::Honoured), |entry| entry.declaration.section);
    sections.sort_by_key(|(title, _)| (*title != "Connector", !title.contains("SQL")));
    for (title, members) in sections {
        let rows = rows(members).map(|(names, Declaration { default, choices, doc, .. })| {
            let meaning = match choices.as_slice() {
                [] | ["true", "false"] => (*doc).into(),
                choices => format!("{doc} Values: {}.", code(choices.iter().copied())),
            };
            [names, code([default.as_str()]), meaning]
        });
        table(&mut page, title, ["option", "default", "meaning"], rows);
    }

    let inert = rows(with(Support::Inert)).map(|(names, declaration)| [names, declaration.doc.into()]);
    table(&mut page, "Without effect", ["options", "why"], inert);

    let refused = rows(with(Support::Refused))
        .map(|(names, declaration)| [names, code(declaration.choices.iter().copied()), declaration.doc.into()]);
    table(&mut page, "Refused", ["option", "accepted values", "why"], refused);

    let names = old_names::NAMES.iter().map(|(old, new)| [code([*old]), code([*new])]);
    let values = old_names::VALUES
        .iter()
        .flat_map(|(old, new, values)| values.map(|(from, to)| [format!("`{old}={from}`"), format!("`{new}={to}`")]));
    table(&mut page, "Names from Debezium 0.x and 1.x", ["old", "read as"], names.chain(values));
    page
}

#[test]
fn options_page_is_current() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/options.md");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(path, page()).unwrap();
    }
    assert!(
        std::fs::read_to_string(path).is_ok_and(|written| written == page()),
        "docs/options.md is stale; run `UPDATE_DOCS=1 cargo test --lib options_page` and commit it"
    );
}
