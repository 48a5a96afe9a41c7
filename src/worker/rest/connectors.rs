//! The routes that create, show, pause, restart and delete connectors. Each connector has one task, whose state is the
//! connector's.

use std::sync::PoisonError;

use axum::http::StatusCode;
use axum::http::header::LOCATION;
use axum::response::IntoResponse;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::plugins;
use super::reply::{ApiError, ApiResult, empty, ok, reply};
use super::request::ApiRequest;
use crate::config::{self, Values, secrets};
use crate::worker::control::ConnectorEntry;
use crate::worker::control_record::{ControlRecord, ReportedState, TargetState};
use crate::worker::ownership;
use crate::worker::shared::Worker;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

pub struct ConnectorResource<'a> {
    pub worker: &'a Worker,
    pub name: String,
    pub entry: ConnectorEntry,
}

pub fn list(worker: &Worker, request: &ApiRequest) -> ApiResult {
    worker.control.catch_up(None)?;
    let existing = worker.control.entries().into_iter().filter(|(_, entry)| entry.config.is_some());
    let connectors = existing.map(|(name, entry)| ConnectorResource { worker, name, entry });
    let status = request.has("expand", "status");
    let info = request.has("expand", "info");
    if !status && !info {
        return ok(connectors.map(|connector| connector.name).collect());
    }
    let expand = |connector: ConnectorResource| {
        let parts = [status.then(|| ("status", connector.status())), info.then(|| ("info", connector.info()))];
        (connector.name, Value::from_iter(parts.into_iter().flatten()))
    };
    ok(connectors.map(expand).collect::<Map<_, _>>().into())
}

pub fn create(worker: &Worker, request: &ApiRequest) -> ApiResult {
    let posted = config::read_posted(&request.body).map_err(ApiError::bad)?;
    let target = match members(request).get("initial_state") {
        None | Some(Value::Null) => TargetState::Running,
        Some(state) => TargetState::deserialize(Value::from(state.as_str().map(str::to_ascii_uppercase)))
            .map_err(|_| ApiError::bad("initial_state must be RUNNING, PAUSED or STOPPED"))?,
    };
    let connector = ConnectorResource::read(worker, posted.get("name").map_or("", |name| name.trim()))?;
    if connector.entry.config.is_some() {
        return Err(ApiError::new(StatusCode::CONFLICT, format!("Connector {} already exists", connector.name)));
    }
    connector.store(posted, target)
}

pub fn put(worker: &Worker, name: &str, request: &ApiRequest) -> ApiResult {
    let posted = config::read_posted(&request.body).map_err(ApiError::bad)?;
    ConnectorResource::read(worker, name.trim())?.store(posted, TargetState::Running)
}

fn members(request: &ApiRequest) -> Map<String, Value> {
    serde_json::from_str(request.body.trim_start_matches('\u{feff}')).unwrap_or_default()
}

impl<'a> ConnectorResource<'a> {
    fn read(worker: &'a Worker, name: &str) -> Result<Self, ApiError> {
        worker.control.catch_up(Some(name))?;
        Ok(Self { worker, name: name.into(), entry: worker.control.entry(name) })
    }

    pub fn find(worker: &'a Worker, name: &str) -> Result<Self, ApiError> {
        let connector = Some(Self::read(worker, name)?).filter(|connector| connector.entry.config.is_some());
        connector.ok_or_else(|| ApiError::new(StatusCode::NOT_FOUND, format!("Connector {name} not found")))
    }

    pub fn with_task(self, task: &str) -> Result<Self, ApiError> {
        match task == "0" && self.has_task() {
            true => Ok(self),
            false => Err(ApiError::new(StatusCode::NOT_FOUND, format!("Unknown task: {}-{task}", self.name))),
        }
    }

    fn has_task(&self) -> bool {
        self.entry.target != TargetState::Stopped
            || !matches!(self.state(), ReportedState::Stopped | ReportedState::Unassigned)
    }

    pub fn config(&self) -> Values {
        self.entry.config.as_deref().cloned().unwrap_or_default()
    }

    pub fn masked_config(&self) -> Values {
        secrets::mask(&self.config())
    }

    pub fn info(&self) -> Value {
        let tasks = Vec::from_iter(self.has_task().then(|| self.task_id()));
        json!({ "name": self.name, "config": self.masked_config(), "tasks": tasks, "type": "source" })
    }

    fn task_id(&self) -> Value {
        json!({ "connector": self.name, "task": 0 })
    }

    pub fn tasks(&self) -> Value {
        Value::from_iter(self.has_task().then(|| json!({ "id": self.task_id(), "config": self.masked_config() })))
    }

    /// A status from before the last config or restart says nothing of the run that those asked for.
    pub fn state(&self) -> ReportedState {
        match &self.entry.status {
            Some(status) if status.revision >= self.entry.revision() => status.state,
            Some(_) if self.entry.restarted_at > self.entry.configured_at => ReportedState::Restarting,
            _ => ReportedState::Unassigned,
        }
    }

    fn state_and_worker(&self) -> Value {
        let state = self.state();
        let status = self.entry.status.as_ref();
        let mut shown = json!({ "state": state, "worker_id": status.map_or(&self.worker.id, |it| &it.worker_id) });
        if state == ReportedState::Failed {
            shown["trace"] = json!(status.map(|status| &status.trace));
        }
        shown
    }

    pub fn task_status(&self) -> Value {
        let mut shown = self.state_and_worker();
        shown["id"] = 0.into();
        shown
    }

    pub fn status(&self) -> Value {
        let tasks = Vec::from_iter(self.has_task().then(|| self.task_status()));
        json!({ "name": self.name, "connector": self.state_and_worker(), "tasks": tasks, "type": "source" })
    }

    /// `null` removes an option.
    pub fn patch(self, request: &ApiRequest) -> ApiResult {
        let mut config = self.masked_config();
        config.extend(config::read_posted(&request.body).map_err(ApiError::bad)?);
        let members = members(request);
        config.retain(|name, _| members.get(name) != Some(&Value::Null));
        self.store(config, TargetState::Running)
    }

    /// `initial` is the target of a connector that is new.
    fn store(mut self, posted: Values, initial: TargetState) -> ApiResult {
        let name = self.name.clone();
        if name.is_empty() || name.contains(char::is_control) || name.bytes().all(|byte| byte == b'.') {
            return Err(ApiError::bad("A connector needs a name that a URL can hold, without control characters"));
        }
        let mut config = secrets::unmask(posted, &self.config()).map_err(|fault| ApiError::invalid(&[fault]))?;
        if config.insert("name".into(), name.clone()).is_some_and(|given| given.trim() != name) {
            return Err(ApiError::bad(format!(
                "The config's name differs from {name}, the connector's name in the URL"
            )));
        }
        let faults = plugins::admit_and_log_in(self.worker, &name, &config).faults;
        if !faults.is_empty() {
            return Err(ApiError::invalid(&faults));
        }
        if let Some(fault) = ownership::find_conflict(&self.worker.group, &name, &config, self.entry.config.as_deref())
        {
            return Err(ApiError::new(StatusCode::CONFLICT, fault.to_string()));
        }

        let _editing = self.worker.editing.lock().unwrap_or_else(PoisonError::into_inner);
        // Validation takes a while, and another request may have changed the config meanwhile.
        if Self::read(self.worker, &name)?.entry.configured_at != self.entry.configured_at {
            return Err(ApiError::new(
                StatusCode::CONFLICT,
                format!("Connector {name} was changed meanwhile; try again"),
            ));
        }
        if self.entry.config.is_none() {
            self.write([ControlRecord::Target(Some(initial)), ControlRecord::Config(Some(config))])?;
            let location = format!("/connectors/{}", utf8_percent_encode(&name, ESCAPED));
            return Ok(([(LOCATION, location)], reply(StatusCode::CREATED, self.info())).into_response());
        }
        // Tools put the same config again and again.
        if config != self.config() || self.state() == ReportedState::Failed {
            self.write([ControlRecord::Config(Some(config))])?;
        }
        ok(self.info())
    }

    fn write(&mut self, records: impl IntoIterator<Item = ControlRecord>) -> Result<(), ApiError> {
        self.worker.control.write(&self.name, records)?;
        self.entry = self.worker.control.entry(&self.name);
        Ok(())
    }

    pub fn set_target(mut self, target: TargetState, status: StatusCode) -> ApiResult {
        self.write([ControlRecord::Target(Some(target))])?;
        empty(status)
    }

    pub fn restart(mut self, include_tasks: bool, only_failed: bool) -> ApiResult {
        if !only_failed || self.state() == ReportedState::Failed {
            self.write([ControlRecord::Restart(true)])?;
        }
        if include_tasks || only_failed {
            reply(StatusCode::ACCEPTED, self.status())
        } else {
            empty(StatusCode::NO_CONTENT)
        }
    }

    pub fn reset_topics(self) -> ApiResult {
        self.worker.control.write(&self.name, self.entry.topic_tombstones())?;
        empty(StatusCode::ACCEPTED)
    }

    /// As in Connect, its position and its slot stay. Its worker writes the tombstones of its status and topics.
    pub fn delete(mut self) -> ApiResult {
        self.write([ControlRecord::Config(None), ControlRecord::Target(None), ControlRecord::Restart(false)])?;
        empty(StatusCode::NO_CONTENT)
    }
}
