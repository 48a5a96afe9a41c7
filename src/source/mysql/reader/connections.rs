//! The connections of a snapshot: a session for ordinary queries, and a raw connection for each reader's rows.
//!
//! Both have the same session variables and lead to the same server, so a definition, a watermark or a binlog position
//! from one holds for the rows of the other.

use std::sync::Arc;

use crate::client::mysql::{Connection, MysqlSession, RawConnection, with_idle_timeout};
use crate::config::Selection;
use crate::config::mysql::MysqlSettings;
use crate::model::Result;
use crate::source::mysql::catalog::CatalogLoader;
use crate::source::mysql::scan::BinlogScanner;
use crate::source::mysql::server::Server;

/// How long a read waits behind DDL before it is tried again.
pub const LOCK_WAIT_SECONDS: u32 = 60;
/// The error that such a wait ends with.
pub const LOCK_WAIT_TIMEOUT: u16 = 1205;

/// Starts a reader's transaction. A rollback to the savepoint releases its metadata locks and keeps its snapshot.
/// MariaDB would log the savepoint, under a GTID of its own, if the transaction ended in any way but a rollback.
pub const BEGIN: &str = "ROLLBACK; START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY; SAVEPOINT unlocked";

/// No limit of the server's may end a read that waits for a slow sink, and a sort must look at all of a long key.
const VARIABLES: &str = "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ; \
    SET sql_big_selects = 1, max_sort_length = 65536, sort_buffer_size = 4194304 \
    /*!50708 , max_execution_time = 0 */ \
    /*M!100300 , max_statement_time = 0, idle_transaction_timeout = 0, idle_readonly_transaction_timeout = 0 */";

/// The session that reads the catalog, and that takes the lock under which a consistent snapshot's readers begin.
pub struct ControlSession {
    pub conn: MysqlSession,
    pub server: Server,
    pub loader: CatalogLoader,
    pub settings: Arc<MysqlSettings>,
    pub selection: Arc<Selection>,
}

impl ControlSession {
    pub async fn connect(settings: &Arc<MysqlSettings>, selection: &Arc<Selection>) -> Result<Self> {
        let mut conn = MysqlSession::connect(settings).await?;
        let server = Server::identify(&mut conn).await?;
        set_variables(&mut conn).await?;
        let loader = CatalogLoader::new(&mut conn, selection, settings.publishing).await?;
        Ok(Self { conn, server, loader, settings: settings.clone(), selection: selection.clone() })
    }

    pub fn scanner(&self) -> BinlogScanner {
        BinlogScanner {
            settings: self.settings.clone(),
            selection: self.selection.clone(),
            server: self.server.clone(),
        }
    }

    /// Another connection to the same server.
    pub async fn open_raw(&self) -> Result<RawConnection> {
        open(&self.settings, &self.server).await
    }

    /// One that is opened when it is needed.
    pub fn lazy<C>(&self) -> LazyConnection<C> {
        LazyConnection { conn: None, settings: self.settings.clone(), server: self.server.clone() }
    }
}

/// Opened at its first use, since most readers need only one of their two. It is never opened a second time.
pub struct LazyConnection<C> {
    conn: Option<C>,
    settings: Arc<MysqlSettings>,
    server: Server,
}

impl<C: Connection> LazyConnection<C> {
    pub async fn get(&mut self) -> Result<&mut C> {
        let conn = match self.conn.take() {
            Some(conn) => conn,
            None => Box::pin(open(&self.settings, &self.server)).await?,
        };
        Ok(self.conn.insert(conn))
    }

    /// Takes one that is open and set up already.
    pub fn set(&mut self, conn: C) {
        self.conn = Some(conn);
    }

    pub async fn execute(&mut self, sql: &str) -> Result<()> {
        with_idle_timeout(self.settings.query_timeout, self.get().await?.execute(sql)).await
    }
}

async fn open<C: Connection>(settings: &MysqlSettings, server: &Server) -> Result<C> {
    let mut conn = C::connect(settings).await?;
    let setup = async {
        server.check_identity(&mut conn).await?;
        set_variables(&mut conn).await?;
        CatalogLoader::set_up(&mut conn).await
    };
    with_idle_timeout(settings.query_timeout, setup).await?;
    Ok(conn)
}

async fn set_variables(conn: &mut impl Connection) -> Result<()> {
    conn.execute(&format!("{VARIABLES}, lock_wait_timeout = {LOCK_WAIT_SECONDS}")).await
}
