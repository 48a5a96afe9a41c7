//! Settings under which the stream lacks some changes of every table.

use crate::source::postgres::catalog::Publication;
use crate::source::postgres::database::Database;

/// The setting that has the plugin send only some changes.
pub fn change_filter(database: &Database, publication: Option<&Publication>) -> Option<String> {
    const OPERATIONS: [&str; 3] = ["insert", "update", "delete"];
    let filters = |(option, value): &&(String, String)| match option.as_str() {
        "origin" => !value.eq_ignore_ascii_case("any"),
        "filter-origins" => !value.is_empty(),
        "actions" => OPERATIONS.iter().any(|operation| !value.contains(operation)),
        _ => false,
    };
    if let Some((option, _)) = database.settings.slot.parameters.iter().find(filters) {
        return Some(format!("`{option}` in slot.stream.params leaves some changes out"));
    }
    let publication = publication?;
    let name = &database.settings.publication.name;
    let operation = OPERATIONS.iter().find(|operation| !publication.operations.contains(operation))?;
    Some(format!("the publication {name} does not publish {operation}s"))
}
