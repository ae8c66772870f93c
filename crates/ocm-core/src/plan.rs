//! What a decision returns: writes as plain data.

use serde::Serialize;
use serde_json::{Value, json};

use crate::{Event, Kind, Meta, ObjectKey, Record, Timestamp, Uid, api::ResourceVersion};

#[derive(Debug, Default, PartialEq)]
pub struct Plan {
    /// Carried out in order, up to the first that fails. Empty once converged.
    pub writes: Vec<Write>,
    /// Recorded whatever becomes of the writes.
    pub events: Vec<Event>,
    /// When to plan again even if nothing changes.
    pub wake_at: Option<Timestamp>,
}

impl Plan {
    /// Asks for another pass at `time`, unless an earlier one is planned.
    pub fn wake_by(&mut self, time: Timestamp) {
        self.wake_at = Some(self.wake_at.map_or(time, |planned| planned.min(time)));
    }
}

impl FromIterator<Write> for Plan {
    fn from_iter<I: IntoIterator<Item = Write>>(writes: I) -> Self {
        Self {
            writes: writes.into_iter().collect(),
            ..Self::default()
        }
    }
}

impl From<Write> for Plan {
    fn from(write: Write) -> Self {
        Self::from_iter([write])
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Write {
    pub kind: Kind,
    pub key: ObjectKey,
    pub action: Action,
    /// See [`Write::interim`].
    pub interim: bool,
    /// The reason and message of a Normal Event after success.
    pub announcement: Option<(&'static str, String)>,
    /// The reason of a Warning Event after failure.
    pub failure_reason: Option<&'static str>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Create(Value),
    /// A JSON merge patch: `null` removes a key, and lists are replaced whole.
    Patch {
        subresource: Option<&'static str>,
        body: Value,
    },
    /// Server-side apply, forced, with the controller as field manager.
    Apply(Value),
    Delete {
        uid: Uid,
        version: ResourceVersion,
    },
}

impl Write {
    pub fn new(kind: Kind, key: ObjectKey, action: Action) -> Self {
        Self {
            kind,
            key,
            action,
            interim: false,
            announcement: None,
            failure_reason: None,
        }
    }

    /// `object` may lack `apiVersion`, `kind`, name and namespace.
    pub fn create(kind: Kind, key: ObjectKey, mut object: Value) -> Self {
        merge(
            &mut object,
            json!({"apiVersion": kind.api_version(), "kind": kind.kind, "metadata": key}),
        );
        Self::new(kind, key, Action::Create(object))
    }

    /// As [`Write::create`], but by server-side apply, which RBAC can limit to certain names. It
    /// succeeds even if the object has appeared meanwhile.
    pub fn create_by_name(kind: Kind, key: ObjectKey, body: Value) -> Self {
        let mut write = Self::create(kind, key, body);
        if let Action::Create(object) = write.action {
            write.action = Action::Apply(object);
        }
        write
    }

    /// A merge patch that is refused if the object changed after `seen`.
    pub fn patch<R: Record>(seen: &R, body: Value) -> Self {
        Self::patch_of(R::KIND, seen.meta(), None, body)
    }

    /// As [`Write::patch`]. `status` is the content of that field.
    pub fn patch_status<R: Record>(seen: &R, status: impl Serialize) -> Self {
        Self::patch_of(
            R::KIND,
            seen.meta(),
            Some("status"),
            json!({"status": status}),
        )
    }

    /// As [`Write::patch`], for any subresource and for kinds known only at run time.
    pub fn patch_of(
        kind: Kind,
        seen: &Meta,
        subresource: Option<&'static str>,
        mut body: Value,
    ) -> Self {
        merge(
            &mut body,
            json!({"metadata": {"uid": seen.uid, "resourceVersion": seen.resource_version}}),
        );
        Self::new(kind, seen.key(), Action::Patch { subresource, body })
    }

    /// Refused if the object changed after `seen`. An object that is gone counts as deleted.
    pub fn delete<R: Record>(seen: &R) -> Self {
        Self::delete_of(R::KIND, seen.meta())
    }

    pub fn delete_of(kind: Kind, seen: &Meta) -> Self {
        Self::new(
            kind,
            seen.key(),
            Action::Delete {
                uid: seen.uid.clone(),
                version: seen.resource_version,
            },
        )
    }

    /// Marks a status that is about to be overtaken, such as "not applied yet" or a count in motion.
    ///
    /// It is sent only once its key has kept planning interim writes for two seconds. So a quick
    /// install skips the steps between, a slow one shows them, and a count is written at a
    /// bounded rate.
    pub fn interim(self) -> Self {
        Self {
            interim: true,
            ..self
        }
    }

    pub fn announce(self, reason: &'static str, message: impl Into<String>) -> Self {
        Self {
            announcement: Some((reason, message.into())),
            ..self
        }
    }

    pub fn or_warn(self, reason: &'static str) -> Self {
        Self {
            failure_reason: Some(reason),
            ..self
        }
    }

    pub fn body(&self) -> Option<&Value> {
        match &self.action {
            Action::Create(body) | Action::Apply(body) | Action::Patch { body, .. } => Some(body),
            Action::Delete { .. } => None,
        }
    }
}

impl Action {
    pub fn verb(&self) -> &'static str {
        match self {
            Self::Create(_) => "create",
            Self::Patch { .. } => "patch",
            Self::Apply(_) => "apply",
            Self::Delete { .. } => "delete",
        }
    }
}

fn merge(into: &mut Value, from: Value) {
    match (into, from) {
        (Value::Object(into), Value::Object(from)) => {
            for (key, value) in from {
                merge(into.entry(key).or_insert(Value::Null), value);
            }
        }
        (into, from) => *into = from,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::{kinds, rbac::Role};

    #[test]
    fn a_created_object_gets_its_identity() {
        let write = Write::create(
            kinds::ROLE,
            ObjectKey::new("n", "a"),
            json!({"metadata": {"labels": {"k": "v"}}}),
        );
        let object = json!({
            "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role",
            "metadata": {"namespace": "n", "name": "a", "labels": {"k": "v"}},
        });
        assert_eq!(write.action, Action::Create(object));
    }

    #[test]
    fn a_patch_carries_preconditions_and_keeps_its_nulls() {
        let seen: Role =
            serde_json::from_value(json!({"metadata": {"uid": "u", "resourceVersion": "7"}}))
                .unwrap();
        let write = Write::patch(&seen, json!({"metadata": {"labels": {"k": null}}}));
        let body = json!({"metadata": {"uid": "u", "resourceVersion": "7", "labels": {"k": null}}});
        assert_eq!(write.body(), Some(&body));
    }
}
