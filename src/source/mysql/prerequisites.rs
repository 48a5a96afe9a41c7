//! The server's settings and our privileges, with every fault in one message.

use super::connection::Conn;
use super::server::Server;
use crate::config::mysql::MysqlSettings;
use crate::model::{Error, Result};

pub async fn check(conn: &mut Conn, server: &Server, settings: &MysqlSettings) -> Result<()> {
    let mut faults = setting_faults(server, settings);
    faults.extend(privilege_fault(conn, server).await?);
    let logs_replicated =
        ["log_replica_updates", "log_slave_updates"].iter().any(|name| server.variable(name) == Some("ON"));
    if !logs_replicated && is_replica(conn, server).await {
        faults.push((
            "the server is a replica that keeps replicated writes out of its binlog".into(),
            "Restart it with log_slave_updates=ON (from MySQL 8.0.26 on: log_replica_updates)".into(),
        ));
    }
    if faults.is_empty() {
        warn(server, settings);
        return Ok(());
    }
    let (causes, remedies): (Vec<_>, Vec<_>) = faults.into_iter().unzip();
    Err(Error::fatal(causes.join("; "), remedies.join(". ")))
}

type Fault = (String, String);

fn setting_faults(server: &Server, settings: &MysqlSettings) -> Vec<Fault> {
    let mut faults = Vec::new();
    if server.number < if server.mariadb { 10_02_00 } else { 5_07_00 } {
        faults.push((
            format!("the server's version is {}", server.version),
            "Upgrade to MySQL 5.7 or MariaDB 10.11 at least".into(),
        ));
    }
    if server.variable("log_bin") != Some("ON") {
        faults.push(("log_bin is OFF".into(), "Restart the server with log_bin=binlog and a server_id".into()));
    }
    for (name, needed) in [("binlog_format", "ROW"), ("binlog_row_image", "FULL")] {
        if let Some(found) = server.variable(name).filter(|found| *found != needed) {
            let remedy =
                format!("Run SET GLOBAL {name} = {needed}, put it in the server's config, and have writers reconnect");
            faults.push((format!("{name} is {found}, not {needed}"), remedy));
        }
    }
    if settings.replica_id == Some(server.id) {
        let cause = format!("database.server.id is {}, which is the server's own id", server.id);
        faults.push((cause, "Choose a database.server.id that no server or connector has".into()));
    }
    faults
}

/// `SHOW GRANTS` includes what the account's active roles give it.
async fn privilege_fault(conn: &mut Conn, server: &Server) -> Result<Option<Fault>> {
    let grants: Vec<_> = conn.rows("SHOW GRANTS").await?.iter().map(|row| row.text(0)).collect();
    let granted = |names: &[&str], everywhere: bool| {
        grants.iter().filter_map(|grant| grant.strip_prefix("GRANT ")?.split_once(" ON ")).any(|(privileges, scope)| {
            let matches =
                |privilege: &str| names.iter().chain(&["ALL PRIVILEGES"]).any(|name| privilege.starts_with(name));
            (!everywhere || scope.starts_with("*.*")) && privileges.split(", ").any(matches)
        })
    };
    let monitoring: &[_] = if server.mariadb {
        &["REPLICATION CLIENT", "BINLOG MONITOR", "SUPER"]
    } else {
        &["REPLICATION CLIENT", "SUPER"]
    };
    let needs = [(&["SELECT"][..], false), (&["REPLICATION SLAVE", "REPLICATION REPLICA"], true), (monitoring, true)];
    let missing: Vec<_> =
        needs.iter().filter(|(names, everywhere)| !granted(names, *everywhere)).map(|(names, _)| names[0]).collect();
    if missing.is_empty() {
        return Ok(None);
    }
    let (missing, account) = (missing.join(", "), conn.value("SELECT CURRENT_USER()").await?);
    let (user, host) = account.rsplit_once('@').unwrap_or((&account, "%"));
    let account = format!("'{}'@'{}'", user.replace('\'', "''"), host.replace('\'', "''"));
    Ok(Some((format!("the account {account} lacks {missing}"), format!("Run GRANT {missing} ON *.* TO {account}"))))
}

/// An account that may not ask is given the benefit of the doubt.
async fn is_replica(conn: &mut Conn, server: &Server) -> bool {
    let sql = match server.number {
        _ if server.mariadb => "SHOW GLOBAL STATUS WHERE Variable_name = 'Slaves_running' AND Value > 0",
        ..8_00_22 => "SHOW SLAVE STATUS",
        _ => "SHOW REPLICA STATUS",
    };
    conn.rows(sql).await.is_ok_and(|channels| !channels.is_empty())
}

fn warn(server: &Server, settings: &MysqlSettings) {
    let logs_queries = if server.mariadb { "binlog_annotate_row_events" } else { "binlog_rows_query_log_events" };
    if settings.include_query && server.variable(logs_queries) != Some("ON") {
        tracing::warn!("include.query is set, but `source.query` stays null until {logs_queries} is ON");
    }
    if server.variable("binlog_order_commits") == Some("OFF") {
        tracing::warn!("binlog_order_commits is OFF, so a snapshot by watermark may miss a commit; set it to ON");
    }
}
