//! What the system catalogs say about tables.

mod definition;
mod describe;
mod inventory;
mod publications;
mod resolve;

pub use definition::{Definition, attachment_name, stored_definitions};
pub use describe::{DescribedTable, PublishedColumns, TypeCache, current_view, describe, find};
pub use inventory::{CatalogTable, Inventory, is_captured, table_list};
pub use publications::{MADE_BY_ROWTIDE, OPERATIONS, Publication, PublicationEntry, is_named, publications};
pub use resolve::{DefinitionResolver, RelationColumn, RelationLayout};
