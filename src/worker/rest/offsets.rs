//! A connector's position, as Debezium's partition and offset.
//!
//! Any worker can change it, since opening the state for writing fences whoever had it.

use std::time::Duration;

use axum::http::StatusCode;
use serde_json::{Value, json};
use tokio::runtime::Handle;

use super::connectors::ConnectorResource;
use super::reply::{ApiError, ApiResult, ok};
use super::request::ApiRequest;
use crate::config::{self, Config};
use crate::migrate;
use crate::model::Error;
use crate::source::with_source;
use crate::worker::control_record::{ReportedState, TargetState};
use crate::worker::ownership::Ownership;

const TIMEOUT: Duration = Duration::from_secs(60);

pub fn get(connector: &ConnectorResource) -> ApiResult {
    let read = async |config: &Config| {
        Ok(with_source!(config, source => migrate::offsets(config, &source))?.map(|exported| exported.entry))
    };
    ok(json!({ "offsets": Vec::from_iter(with_config(connector, StatusCode::INTERNAL_SERVER_ERROR, read)?) }))
}

pub fn alter(connector: &ConnectorResource, request: &ApiRequest) -> ApiResult {
    let body: Value = serde_json::from_str(&request.body).unwrap_or_default();
    let Some([entry]) = body["offsets"].as_array().map(Vec::as_slice).filter(|it| it.iter().all(has_offset)) else {
        return Err(ApiError::bad(r#"Give one offset, as {"offsets":[{"partition":{"server":...},"offset":{...}}]}"#));
    };
    wait_until_stopped(connector)?;
    with_config(connector, StatusCode::BAD_REQUEST, async |config| {
        let partition = json!({ "server": config.connector.topic_prefix });
        match entry["offset"] {
            Value::Null if entry["partition"] == partition => reset_offset(config).await,
            Value::Null => Err(Error::fatal("the partition is not this connector's", format!("Use {partition}"))),
            _ => with_source!(config, source => migrate::set_offset(config, &source, entry).await),
        }
    })?;
    ok(json!({ "message": "The offsets for this connector have been altered successfully" }))
}

/// A misspelt `offset` must not pass for the `null` that resets it.
fn has_offset(entry: &Value) -> bool {
    entry.get("offset").is_some()
}

pub fn reset(connector: &ConnectorResource) -> ApiResult {
    wait_until_stopped(connector)?;
    with_config(connector, StatusCode::INTERNAL_SERVER_ERROR, reset_offset)?;
    ok(json!({ "message": "The offsets for this connector have been reset successfully" }))
}

/// A stop is answered before the run has stored its last checkpoint.
fn wait_until_stopped(ConnectorResource { worker, name, entry }: &ConnectorResource) -> Result<(), ApiError> {
    if entry.target != TargetState::Stopped {
        return Err(ApiError::bad(format!(
            "Connectors must be in the STOPPED state before their offsets can be modified; PUT /connectors/{name}/stop"
        )));
    }
    match worker
        .control
        .wait_for(name, |entry| entry.status.as_ref().is_some_and(|it| it.state == ReportedState::Stopped))
    {
        true => Ok(()),
        false => Err(ApiError::new(StatusCode::CONFLICT, format!("Connector {name} has not stopped yet; try again"))),
    }
}

/// `status` is that of a failure which trying again would not fix.
fn with_config<T>(
    connector: &ConnectorResource,
    status: StatusCode,
    work: impl AsyncFnOnce(&Config) -> Result<T, Error>,
) -> Result<T, ApiError> {
    let admission = connector.worker.policy.admit(&connector.name, &connector.config(), &config::environment);
    let config = admission.config.ok_or_else(|| ApiError::invalid(&admission.faults))?;
    let timed_out =
        |_| Err(Error::transient(format!("no answer in {} s", TIMEOUT.as_secs()), "Check Kafka and the database"));
    let work = async {
        Ownership::of(&connector.worker.group, &connector.config(), &config).map_or(Ok(()), |it| it.check())?;
        work(&config).await
    };
    Handle::current().block_on(tokio::time::timeout(TIMEOUT, work)).unwrap_or_else(timed_out).map_err(|fault| {
        let status = if fault.is_transient() { StatusCode::INTERNAL_SERVER_ERROR } else { status };
        ApiError::new(status, admission.secrets.scrub(&fault.to_string()))
    })
}

async fn reset_offset(config: &Config) -> crate::model::Result<()> {
    with_source!(config, source => migrate::reset_offset(config, &source).await)
}
