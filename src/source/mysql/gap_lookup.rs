//! Asks the server about a table, and reads ahead in the binlog for the DDL that its answer already reflects.

use super::catalog::{CatalogLoader, GapLookup};
use super::position::Mark;
use super::scan::BinlogScanner;
use crate::client::mysql::{Connection, MysqlSession, with_idle_timeout};
use crate::model::Result;

/// The transaction with the gap ends at `offset` in `file`.
pub async fn run(scanner: &BinlogScanner, gap_lookup: &mut GapLookup, file: &str, offset: u64) -> Result<()> {
    let BinlogScanner { settings, selection, server } = scanner;
    let mut conn = MysqlSession::connect(settings).await?;
    let asking = async {
        let loader = CatalogLoader::new(&mut conn, selection, settings.publishing).await?;
        gap_lookup.ask(&loader, &mut conn).await?;
        server.end_of_log(&mut conn).await
    };
    let end = with_idle_timeout(settings.query_timeout, asking).await?;
    drop(conn);
    let from = Mark { server: server.identity.clone(), file: file.into(), offset, gtids: None };
    let ddl = scanner.ddl_between(&from, &end).await?;
    ddl.iter().try_for_each(|(_, statement)| statement.visit(|query| gap_lookup.follow(query)))
}
