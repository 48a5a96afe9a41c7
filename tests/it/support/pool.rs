//! Lends database servers to tests.
//!
//! Slots, the binlog, the global lock and open transactions belong to a whole server, so a server is lent to one test
//! at a time. The next borrower finds it emptied. One that was restarted or reconfigured is thrown away instead.

use std::ops::Deref;
use std::sync::Mutex;

use super::server::{Engine, Server};
use super::session::Session;
use super::wait::eventually;

const MAX_IDLE: usize = 8;

/// The least recently used comes first.
static IDLE: Mutex<Vec<Pooled>> = Mutex::new(Vec::new());

struct Pooled {
    server: Server,
    settings_at_start: Vec<String>,
}

pub struct Lease(Option<Pooled>);

impl Lease {
    #[track_caller]
    pub(super) fn take(spec: &str) -> Lease {
        while let Some(pooled) = take_idle(spec) {
            if pooled.empty().is_ok() {
                return Lease(Some(pooled));
            }
        }
        let server = Server::start(spec);
        let settings_at_start = settings(&mut Session::administer(&server).unwrap()).unwrap();
        Lease(Some(Pooled { server, settings_at_start }))
    }
}

impl Deref for Lease {
    type Target = Server;

    fn deref(&self) -> &Server {
        &self.0.as_ref().unwrap().server
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let Some(pooled) = self.0.take().filter(|pooled| !pooled.server.is_disturbed()) else { return };
        let mut idle = IDLE.lock().unwrap();
        idle.push(pooled);
        let _evicted = (idle.len() > MAX_IDLE).then(|| idle.remove(0));
        // Removing a server takes a moment, which others should not spend waiting for the lock.
        drop(idle);
    }
}

fn take_idle(spec: &str) -> Option<Pooled> {
    let mut idle = IDLE.lock().unwrap();
    let found = idle.iter().rposition(|pooled| pooled.server.spec == spec)?;
    Some(idle.remove(found))
}

impl Pooled {
    fn empty(&self) -> Result<(), String> {
        let mut session = Session::administer(&self.server)?;
        if settings(&mut session)? != self.settings_at_start {
            return Err("its settings were changed".into());
        }
        match self.server.engine() {
            Engine::Postgres => empty_postgres(&mut session),
            Engine::Mysql => empty_mysql(&mut session, &self.server.spec),
        }
    }
}

/// All that a test may have changed and that emptying does not undo.
fn settings(session: &mut Session) -> Result<Vec<String>, String> {
    session.try_rows(match session.engine() {
        Engine::Postgres => {
            "SELECT name, setting FROM pg_file_settings ORDER BY seqno;
             SELECT setconfig FROM pg_db_role_setting WHERE setdatabase = 0;
             SELECT rolpassword FROM pg_authid WHERE rolname = 'postgres';
             SELECT gid FROM pg_prepared_xacts"
        }
        Engine::Mysql => {
            "SHOW GLOBAL VARIABLES WHERE variable_name NOT RLIKE '^gtid_(executed|purged|owned|.*_pos|binlog_state)$';
             SHOW GRANTS FOR cdc;
             SELECT plugin, authentication_string, ssl_type FROM mysql.user WHERE user IN ('cdc', 'root');
             XA RECOVER"
        }
    })
}

fn empty_postgres(session: &mut Session) -> Result<(), String> {
    let end_others = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity
                      WHERE backend_type IN ('client backend', 'walsender') AND pid <> pg_backend_pid()";
    if !eventually(|| session.try_rows(end_others).map_or(true, |left| left.is_empty())) {
        return Err("its sessions do not end".into());
    }
    session.try_sql("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots")?;
    let drops =
        "SELECT format('DROP DATABASE %I', datname) FROM pg_database WHERE NOT datistemplate AND datname <> 'postgres';
                 SELECT format('DROP ROLE %I', rolname) FROM pg_roles WHERE rolname !~ '^(pg_|postgres$)'";
    for statement in session.try_rows(drops)? {
        session.try_sql(&statement)?;
    }
    session.try_sql("CREATE DATABASE inventory")
}

fn empty_mysql(session: &mut Session, spec: &str) -> Result<(), String> {
    end_mysql_threads(session, "id <> CONNECTION_ID() AND user NOT IN ('event_scheduler', 'system user')")?;
    let drops = "SET foreign_key_checks = 0, lock_wait_timeout = 20;
                 SELECT CONCAT('DROP DATABASE `', REPLACE(schema_name, '`', '``'), '`') FROM information_schema.schemata
                 WHERE schema_name NOT IN ('mysql', 'sys', 'information_schema', 'performance_schema');
                 SELECT CONCAT('DROP USER ', QUOTE(user), '@', QUOTE(host)) FROM mysql.user
                 WHERE user NOT RLIKE '^(root|cdc|PUBLIC|(mysql|mariadb)[.].*)$'";
    for statement in session.try_rows(drops)? {
        session.try_sql(&statement)?;
    }
    let old_words = ["mysql-5.7", "mysql-8.0", "mariadb"].iter().any(|name| spec.starts_with(name));
    session.try_sql(if old_words { "RESET MASTER" } else { "RESET BINARY LOGS AND GTIDS" })?;
    session.try_sql("CREATE DATABASE inventory")
}

/// Returns once the threads that matched at the call have gone.
pub(super) fn end_mysql_threads(session: &mut Session, condition: &str) -> Result<(), String> {
    let threads = session.try_rows(&format!("SELECT id FROM information_schema.processlist WHERE {condition}"))?;
    for thread in threads {
        // It may have ended by itself meanwhile.
        let _ = session.try_sql(&format!("KILL {thread}"));
        let left = format!("SELECT id FROM information_schema.processlist WHERE id = {thread}");
        if !eventually(|| session.try_rows(&left).map_or(true, |left| left.is_empty())) {
            return Err(format!("thread {thread} does not end"));
        }
    }
    Ok(())
}
