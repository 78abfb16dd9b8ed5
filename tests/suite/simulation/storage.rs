//! The objects of the in-memory API server, as a log of events.

use std::{collections::BTreeMap, sync::Arc};

use fixtures::Edit;
use rules::model::resource::Kind;
use serde_json::Value;
use tokio::{sync::Notify, time::Instant};

pub struct Event {
    pub version: usize,
    pub time: Instant,
    pub is_deletion: bool,
    pub object: Value,
}

#[derive(Default)]
pub struct EventLog {
    pub events: Vec<Event>,
    pub appended: Arc<Notify>,
}

pub struct Storage {
    /// The resourceVersion of the latest event of any kind.
    pub version: usize,
    pub logs: BTreeMap<Kind, EventLog>,
}

fn get_kind(object: &Value) -> Kind {
    let group = object["apiVersion"]
        .as_str()
        .unwrap()
        .rsplit_once('/')
        .map_or("", |(group, _)| group);
    Kind::from_kind_and_group(object["kind"].as_str().unwrap(), group).unwrap()
}

impl Storage {
    pub fn new() -> Self {
        Self {
            version: 0,
            logs: Kind::list_api_kinds()
                .map(|kind| (kind, EventLog::default()))
                .collect(),
        }
    }

    /// The objects of `kind` as of `version`, by name.
    pub fn list_objects(&self, kind: Kind, version: usize) -> BTreeMap<&str, &Value> {
        let mut objects = BTreeMap::new();
        for event in self.logs[&kind]
            .events
            .iter()
            .take_while(|event| event.version <= version)
        {
            if event.is_deletion {
                objects.remove(event.object.get_name());
            } else {
                objects.insert(event.object.get_name(), &event.object);
            }
        }
        objects
    }

    pub fn get_object(&self, kind: Kind, name: &str) -> Option<Value> {
        let event = self.logs[&kind]
            .events
            .iter()
            .rfind(|event| event.object.get_name() == name)?;
        (!event.is_deletion).then(|| event.object.clone())
    }

    /// Gives `object` the next resourceVersion, without storing it.
    pub fn assign_version(&mut self, object: Value) -> Value {
        self.version += 1;
        object.with_field("metadata.resourceVersion", self.version.to_string())
    }

    pub fn put_object(&mut self, object: Value) -> Value {
        let object = self.assign_version(object);
        self.append_event(Event {
            version: self.version,
            time: Instant::now(),
            is_deletion: false,
            object: object.clone(),
        });
        object
    }

    pub fn delete_object(&mut self, object: Value) {
        let object = self.assign_version(object);
        self.append_event(Event {
            version: self.version,
            time: Instant::now(),
            is_deletion: true,
            object,
        });
    }

    /// Discards the events after `version`. No watch is told.
    pub fn restore_backup(&mut self, version: usize) {
        self.version = version;
        for log in self.logs.values_mut() {
            log.events.retain(|event| event.version <= version);
        }
    }

    fn append_event(&mut self, event: Event) {
        let log = self.logs.get_mut(&get_kind(&event.object)).unwrap();
        log.events.push(event);
        log.appended.notify_waiters();
    }
}
