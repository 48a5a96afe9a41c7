//! Managed services, which have no superuser and no ALTER SYSTEM.
//!
//! A service is known by its administrators' role. That chooses the wording of a remedy, and never stands in for a
//! privilege: the services patch the server's checks in different ways, so the server itself is asked.

use super::database::ephemeral_name;
use crate::client::postgres::{Session, column};
use crate::model::Result;

const ROLES: &str = "SELECT rolname::text, pg_catalog.pg_has_role(oid, 'MEMBER') AS is_member
    FROM pg_catalog.pg_roles WHERE rolname::text = ANY ($1::text[])";

#[derive(Clone, Copy)]
pub struct ManagedService {
    roles: &'static [&'static str],
    /// Where the server's settings are changed. `None` is ALTER SYSTEM.
    settings: Option<&'static str>,
    /// What makes `wal_level` logical.
    logical: &'static str,
}

const SELF_HOSTED: ManagedService = ManagedService { roles: &[], settings: None, logical: "" };

const RDS: ManagedService = ManagedService {
    roles: &["rds_superuser", "rds_replication"],
    settings: Some("the DB parameter group (Aurora: the cluster's)"),
    logical: "rds.logical_replication to 1",
};

/// AlloyDB may have Cloud SQL's role too.
const SERVICES: [ManagedService; 7] = [
    RDS,
    ManagedService {
        roles: &["alloydbsuperuser"],
        settings: Some("the instance's database flags"),
        logical: "alloydb.logical_decoding to on",
    },
    ManagedService {
        roles: &["cloudsqlsuperuser"],
        settings: Some("the instance's database flags"),
        logical: "cloudsql.logical_decoding to on",
    },
    ManagedService {
        roles: &["azure_pg_admin"],
        settings: Some("the server parameters"),
        logical: "wal_level to logical",
    },
    ManagedService {
        roles: &["pg_rds_superuser"],
        settings: Some("the instance's parameters"),
        logical: "wal_level to logical",
    },
    ManagedService {
        roles: &["neon_superuser"],
        settings: Some("the project's settings"),
        logical: "logical replication to on",
    },
    ManagedService {
        roles: &["supabase_admin", "supabase_privileged_role"],
        settings: Some("the project's Postgres configuration"),
        logical: "wal_level to logical",
    },
];

impl ManagedService {
    pub async fn detect(session: &Session) -> Result<Self> {
        let found = roles(session).await?;
        let is_there = |service: &Self| found.iter().any(|(name, _)| service.roles.contains(&name.as_str()));
        Ok(SERVICES.into_iter().find(is_there).unwrap_or(SELF_HOSTED))
    }

    /// The remedy for a setting that takes a restart.
    pub fn set(self, name: &str, value: &str) -> String {
        match self.settings {
            Some(place) => format!("Set {name} to {value} in {place}, and restart the server"),
            None => format!("Run ALTER SYSTEM SET {name} = {value}, and restart the server"),
        }
    }

    pub fn enable_decoding(self) -> String {
        match self.settings {
            Some(place) => format!("Set {} in {place}, and restart the server", self.logical),
            None => self.set("wal_level", "logical"),
        }
    }

    /// `user` is quoted.
    pub fn allow_replication(self, user: &str) -> String {
        if self.roles == RDS.roles {
            format!("Run GRANT rds_replication TO {user}")
        } else {
            format!("Run ALTER ROLE {user} REPLICATION")
        }
    }
}

/// The services' roles that exist, and whether we are a member of each.
async fn roles(session: &Session) -> Result<Vec<(String, bool)>> {
    let known: Vec<&str> = SERVICES.iter().flat_map(|service| service.roles).copied().collect();
    let rows = session.query(ROLES, &[&known]).await?;
    rows.iter().map(|row| Ok((column(row, "rolname")?, column(row, "is_member")?))).collect()
}

/// Whether the role may make a publication of all tables. A service's administrator may, though it is no superuser,
/// which only an attempt shows. That locks no table, and is rolled back.
pub async fn may_publish_all_tables(session: &Session) -> Result<bool> {
    if session.value::<String>("SHOW is_superuser").await? == "on" {
        return Ok(true);
    }
    if !roles(session).await?.iter().any(|(_, is_member)| *is_member) {
        return Ok(false);
    }
    let attempt = session.execute(&format!("BEGIN; CREATE PUBLICATION {} FOR ALL TABLES", ephemeral_name())).await;
    session.execute("ROLLBACK").await?;
    match attempt {
        Err(error) if error.is_transient() => Err(error),
        outcome => Ok(outcome.is_ok()),
    }
}
