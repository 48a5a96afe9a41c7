//! A mask or an exclusion that names only partitions, whose rows leave under their root's name.

use crate::config::Config;
use crate::model::{Result, TableName};
use crate::source::{Reader, Review, SourceAdmin};

pub async fn review(
    config: &Config,
    admin: &mut impl SourceAdmin,
    reader: &mut impl Reader,
    review: &mut Review,
) -> Result<()> {
    let (selection, rules) = (&config.connector.selection, &config.record.columns);
    if rules.masks.is_empty() && !selection.excludes_columns() {
        return Ok(());
    }
    for (root, partitions) in admin.partitions().await? {
        let Some(table) = reader.describe(&root).await? else { continue };
        for column in table.columns.iter().map(|column| &column.name) {
            if !selection.captures_column(&table, column) || rules.mask_of(table.labels(column)).is_some() {
                continue;
            }
            let hides = |partition: &&TableName| {
                (selection.excludes_columns() && !selection.lists_column(partition, column))
                    || rules.mask_of([format!("{partition}.{column}")]).is_some()
            };
            if let Some(partition) = partitions.iter().find(hides) {
                review.faults.push(format!(
                    "{partition}.{column} is masked or excluded, but its rows are published as those of {root}, where \
                     it would show. Add {root}.{column} to the same option"
                ));
            }
        }
    }
    Ok(())
}
