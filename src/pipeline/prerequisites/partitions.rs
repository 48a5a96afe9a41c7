//! Refuses a mask or an exclusion that names only partitions: their rows are published under the root's name, where it
//! would not apply.

use crate::config::Config;
use crate::model::Result;
use crate::record::ColumnPolicy;
use crate::source::{Reader, Review, SourceAdmin};

pub async fn review(
    config: &Config,
    admin: &mut impl SourceAdmin,
    reader: &mut impl Reader,
    review: &mut Review,
) -> Result<()> {
    let policy = ColumnPolicy::new(&config.connector, &config.record.columns);
    if !policy.hides_columns() {
        return Ok(());
    }
    for (root, partitions) in admin.partitions().await? {
        let Some(table) = reader.describe(&root).await? else { continue };
        for published in policy.apply(&table).columns().filter(|column| !column.has_mask()) {
            let column = &published.column.name;
            if let Some(partition) = partitions.iter().find(|partition| policy.hides_by_name(partition, column)) {
                review.faults.push(format!(
                    "{partition}.{column} is masked or excluded, but its rows are published as those of {root}, where \
                     it would show. Add {root}.{column} to the same option"
                ));
            }
        }
    }
    Ok(())
}
