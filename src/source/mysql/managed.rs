//! Managed services, where nobody may run `SET GLOBAL` or edit a config file, and which purge the binlog by their own rules.

use super::server::Server;
use crate::client::mysql::{Connection, MysqlSession};
use crate::model::Result;

/// Long enough to fix on Monday what broke on Friday.
const SAFE_RETENTION_HOURS: f64 = 72.0;

const RDS_RETENTION: &str = "binlog retention hours";
const RDS_REMEDY: &str = "Run CALL mysql.rds_set_configuration('binlog retention hours', 168) as the master user";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hosting {
    SelfManaged,
    /// Aurora too.
    AmazonRds,
    CloudSql,
    Azure,
    AlibabaRds,
}

impl Hosting {
    pub async fn of(conn: &mut MysqlSession, server: &Server) -> Result<Self> {
        let is_rds = server.variable("aurora_version").is_some()
            || server.variable("basedir").is_some_and(|folder| folder.starts_with("/rdsdbbin"))
            || rds_retention(conn).await?.is_some();
        Ok(match server.version.as_str() {
            _ if is_rds => Self::AmazonRds,
            _ if server.is_alibaba_rds() => Self::AlibabaRds,
            version if version.contains("-google") => Self::CloudSql,
            version if version.contains("-azure") => Self::Azure,
            _ => Self::SelfManaged,
        })
    }

    /// Where the service keeps the server's settings.
    fn settings(self) -> Option<&'static str> {
        match self {
            Self::SelfManaged => None,
            Self::AmazonRds => Some("the DB parameter group (Aurora: the cluster's)"),
            Self::CloudSql => Some("the instance's database flags"),
            Self::Azure => Some("the server parameters"),
            Self::AlibabaRds => Some("the instance's parameters"),
        }
    }

    /// How to change a setting that a running server takes.
    pub fn remedy_to_set(self, name: &str, value: &str) -> String {
        match self.settings() {
            Some(settings) => format!("Set {name} to {value} in {settings}"),
            None => format!("Run SET GLOBAL {name} = {value}, and put it in the server's config"),
        }
    }

    /// How to change a setting that the server reads when it starts.
    pub fn remedy_to_restart_with(self, setting: &str) -> String {
        match self.settings() {
            Some(settings) => format!("Put {setting} in {settings}, and restart the server"),
            None => format!("Restart the server with {setting}"),
        }
    }

    pub fn remedy_to_enable_binlog(self) -> &'static str {
        match self {
            Self::AmazonRds => {
                "Turn on automated backups; on Aurora, set binlog_format to ROW in the cluster's parameter group and reboot"
            }
            Self::CloudSql => "Run gcloud sql instances patch INSTANCE --enable-bin-log",
            Self::SelfManaged | Self::Azure | Self::AlibabaRds => {
                "Restart the server with log_bin=binlog and a server_id"
            }
        }
    }

    /// A warning, if the server keeps its binlog too briefly.
    pub async fn short_retention(self, conn: &mut MysqlSession, server: &Server) -> Result<Option<String>> {
        let number = |name| server.variable(name).and_then(|value| value.parse::<f64>().ok());
        let (hours, remedy) = if self == Self::AmazonRds {
            let Some(hours) = rds_retention(conn).await? else {
                return Ok(Some(format!(
                    "the account may not read how long RDS keeps the binlog, which by default is minutes. \
                     {RDS_REMEDY}, and grant SELECT on mysql.rds_configuration"
                )));
            };
            (Some(hours), RDS_REMEDY.to_owned())
        } else {
            let seconds = number("binlog_expire_logs_seconds");
            let hours = seconds.filter(|seconds| *seconds > 0.0).map(|seconds| seconds / 3600.0);
            let hours = hours.or(number("expire_logs_days").map(|days| days * 24.0)).unwrap_or(0.0);
            // No limit means for ever, but on Azure no time at all.
            let purges =
                (hours > 0.0 || self == Self::Azure) && server.variable("binlog_expire_logs_auto_purge") != Some("OFF");
            let (name, week) =
                if seconds.is_some() { ("binlog_expire_logs_seconds", "604800") } else { ("expire_logs_days", "7") };
            (purges.then_some(hours), self.remedy_to_set(name, week))
        };
        Ok(hours.filter(|hours| *hours < SAFE_RETENTION_HOURS).map(|hours| match hours > 0.0 {
            true => format!("the server keeps its binlog for {hours:.1} hours, so a longer stop loses the position. {remedy}"),
            false => format!("the service purges the binlog as soon as it can, so a stop or a long snapshot loses the position. {remedy}"),
        }))
    }
}

/// In hours; `None` if this is not RDS, or the account may not ask. RDS disregards the server's own settings.
async fn rds_retention(conn: &mut MysqlSession) -> Result<Option<f64>> {
    for sql in ["SELECT name, value FROM mysql.rds_configuration", "CALL mysql.rds_show_configuration"] {
        if let Ok(rows) = conn.try_rows(sql).await? {
            let hours = rows.iter().find(|row| row.text(0) == RDS_RETENTION).and_then(|row| row.text(1).parse().ok());
            return Ok(Some(hours.unwrap_or(0.0)));
        }
    }
    Ok(None)
}
