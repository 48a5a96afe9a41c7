//! Creating, showing, steering and deleting connectors. Each has one task, which shares its state.

use std::sync::PoisonError;

use axum::http::StatusCode;
use axum::http::header::LOCATION;
use axum::response::IntoResponse;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::reply::{Answer, Refusal, empty, ok, reply};
use super::{Call, plugins};
use crate::config::{self, Values, secrets};
use crate::worker::control::Entry;
use crate::worker::record::{Fact, State, Target};
use crate::worker::{Worker, ownership};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

pub struct Connector<'a> {
    pub worker: &'a Worker,
    pub name: String,
    pub entry: Entry,
}

pub fn list(worker: &Worker, call: &Call) -> Answer {
    worker.control.catch_up(None)?;
    let existing = worker.control.entries().into_iter().filter(|(_, entry)| entry.config.is_some());
    let connectors = existing.map(|(name, entry)| Connector { worker, name, entry });
    let (status, info) = (call.has("expand", "status"), call.has("expand", "info"));
    if !status && !info {
        return ok(connectors.map(|connector| connector.name).collect());
    }
    let expand = |connector: Connector| {
        let parts = [status.then(|| ("status", connector.status())), info.then(|| ("info", connector.info()))];
        (connector.name, Value::from_iter(parts.into_iter().flatten()))
    };
    ok(connectors.map(expand).collect::<Map<_, _>>().into())
}

pub fn create(worker: &Worker, call: &Call) -> Answer {
    let posted = config::read_posted(&call.body).map_err(Refusal::bad)?;
    let target = match members(call).get("initial_state") {
        None | Some(Value::Null) => Target::Running,
        Some(state) => Target::deserialize(Value::from(state.as_str().map(str::to_ascii_uppercase)))
            .map_err(|_| Refusal::bad("initial_state must be RUNNING, PAUSED or STOPPED"))?,
    };
    let connector = Connector::read(worker, posted.get("name").map_or("", |name| name.trim()))?;
    if connector.entry.config.is_some() {
        return Err(Refusal::new(StatusCode::CONFLICT, format!("Connector {} already exists", connector.name)));
    }
    connector.store(posted, target)
}

pub fn put(worker: &Worker, name: &str, call: &Call) -> Answer {
    let posted = config::read_posted(&call.body).map_err(Refusal::bad)?;
    Connector::read(worker, name.trim())?.store(posted, Target::Running)
}

fn members(call: &Call) -> Map<String, Value> {
    serde_json::from_str(call.body.trim_start_matches('\u{feff}')).unwrap_or_default()
}

impl<'a> Connector<'a> {
    fn read(worker: &'a Worker, name: &str) -> Result<Self, Refusal> {
        worker.control.catch_up(Some(name))?;
        Ok(Self { worker, name: name.into(), entry: worker.control.entry(name) })
    }

    pub fn find(worker: &'a Worker, name: &str) -> Result<Self, Refusal> {
        let connector = Some(Self::read(worker, name)?).filter(|connector| connector.entry.config.is_some());
        connector.ok_or_else(|| Refusal::new(StatusCode::NOT_FOUND, format!("Connector {name} not found")))
    }

    pub fn with_task(self, task: &str) -> Result<Self, Refusal> {
        match task == "0" && self.has_task() {
            true => Ok(self),
            false => Err(Refusal::new(StatusCode::NOT_FOUND, format!("Unknown task: {}-{task}", self.name))),
        }
    }

    fn has_task(&self) -> bool {
        self.entry.target != Target::Stopped || !matches!(self.state(), State::Stopped | State::Unassigned)
    }

    pub fn config(&self) -> Values {
        self.entry.config.as_deref().cloned().unwrap_or_default()
    }

    pub fn shown_config(&self) -> Values {
        secrets::mask(&self.config())
    }

    pub fn info(&self) -> Value {
        let tasks = Vec::from_iter(self.has_task().then(|| self.task_id()));
        json!({ "name": self.name, "config": self.shown_config(), "tasks": tasks, "type": "source" })
    }

    fn task_id(&self) -> Value {
        json!({ "connector": self.name, "task": 0 })
    }

    pub fn tasks(&self) -> Value {
        Value::from_iter(self.has_task().then(|| json!({ "id": self.task_id(), "config": self.shown_config() })))
    }

    /// A status from before the last config or restart says nothing of the run that those asked for.
    pub fn state(&self) -> State {
        match &self.entry.status {
            Some(status) if status.revision >= self.entry.revision() => status.state,
            Some(_) if self.entry.restarted_at > self.entry.configured_at => State::Restarting,
            _ => State::Unassigned,
        }
    }

    fn state_and_place(&self) -> Value {
        let (state, status) = (self.state(), self.entry.status.as_ref());
        let mut shown = json!({ "state": state, "worker_id": status.map_or(&self.worker.id, |it| &it.worker_id) });
        if state == State::Failed {
            shown["trace"] = json!(status.map(|status| &status.trace));
        }
        shown
    }

    pub fn task_status(&self) -> Value {
        let mut shown = self.state_and_place();
        shown["id"] = 0.into();
        shown
    }

    pub fn status(&self) -> Value {
        let tasks = Vec::from_iter(self.has_task().then(|| self.task_status()));
        json!({ "name": self.name, "connector": self.state_and_place(), "tasks": tasks, "type": "source" })
    }

    /// `null` removes an option.
    pub fn patch(self, call: &Call) -> Answer {
        let mut config = self.shown_config();
        config.extend(config::read_posted(&call.body).map_err(Refusal::bad)?);
        let members = members(call);
        config.retain(|name, _| members.get(name) != Some(&Value::Null));
        self.store(config, Target::Running)
    }

    /// `initial` is the target of a connector that is new.
    fn store(mut self, posted: Values, initial: Target) -> Answer {
        let name = self.name.clone();
        if name.is_empty() || name.contains(char::is_control) || name.bytes().all(|byte| byte == b'.') {
            return Err(Refusal::bad("A connector needs a name that a URL can hold, without control characters"));
        }
        let mut config = secrets::unmask(posted, &self.config()).map_err(|fault| Refusal::invalid(&[fault]))?;
        if config.insert("name".into(), name.clone()).is_some_and(|given| given.trim() != name) {
            return Err(Refusal::bad(format!(
                "The config's name differs from {name}, the connector's name in the URL"
            )));
        }
        let faults = plugins::examine(self.worker, &name, &config).faults;
        if !faults.is_empty() {
            return Err(Refusal::invalid(&faults));
        }
        if let Some(fault) = ownership::find_rival(&self.worker.group, &name, &config, self.entry.config.as_deref()) {
            return Err(Refusal::new(StatusCode::CONFLICT, fault.to_string()));
        }

        let _editing = self.worker.editing.lock().unwrap_or_else(PoisonError::into_inner);
        // Examining takes a while.
        if Self::read(self.worker, &name)?.entry.configured_at != self.entry.configured_at {
            return Err(Refusal::new(
                StatusCode::CONFLICT,
                format!("Connector {name} was changed meanwhile; try again"),
            ));
        }
        if self.entry.config.is_none() {
            self.write([Fact::Target(Some(initial)), Fact::Config(Some(config))])?;
            let location = format!("/connectors/{}", utf8_percent_encode(&name, ESCAPED));
            return Ok(([(LOCATION, location)], reply(StatusCode::CREATED, self.info())).into_response());
        }
        // Tools put the same config again and again.
        if config != self.config() || self.state() == State::Failed {
            self.write([Fact::Config(Some(config))])?;
        }
        ok(self.info())
    }

    fn write(&mut self, facts: impl IntoIterator<Item = Fact>) -> Result<(), Refusal> {
        self.worker.control.write(&self.name, facts)?;
        self.entry = self.worker.control.entry(&self.name);
        Ok(())
    }

    pub fn aim_at(mut self, target: Target, status: StatusCode) -> Answer {
        self.write([Fact::Target(Some(target))])?;
        empty(status)
    }

    pub fn restart(mut self, include_tasks: bool, only_failed: bool) -> Answer {
        if !only_failed || self.state() == State::Failed {
            self.write([Fact::Restart(true)])?;
        }
        if include_tasks || only_failed {
            reply(StatusCode::ACCEPTED, self.status())
        } else {
            empty(StatusCode::NO_CONTENT)
        }
    }

    pub fn reset_topics(self) -> Answer {
        self.worker.control.write(&self.name, self.entry.topics_taken_back())?;
        empty(StatusCode::ACCEPTED)
    }

    /// As in Connect, its position and its slot stay. Its worker takes back its status and topics.
    pub fn delete(mut self) -> Answer {
        self.write([Fact::Config(None), Fact::Target(None), Fact::Restart(false)])?;
        empty(StatusCode::NO_CONTENT)
    }
}
