//! A queue as a management API describes it, and what follows for its messages.

use serde::Deserialize;
use serde_json::Value;

use crate::intake::Reading;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Queue {
    pub vhost: String,
    pub name: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub exclusive: bool,
    auto_delete: bool,
    arguments: Value,
    policy: Option<String>,
    operator_policy: Option<String>,
    /// RabbitMQ writes an empty one as `[]`.
    effective_policy_definition: Option<Value>,
}

impl Queue {
    pub fn has_unknown_policy(&self) -> bool {
        let has_policy =
            [&self.policy, &self.operator_policy].into_iter().flatten().any(|name| !name.is_empty());
        has_policy && self.effective_policy_definition.is_none()
    }

    pub fn dead_letters(&self) -> bool {
        self.settings("dead-letter-exchange").next().is_some()
    }

    /// Whether every message in it is a timer. One with only [`Self::dead_letters`] may hold timers too.
    pub fn delays(&self) -> bool {
        self.dead_letters() && self.settings("message-ttl").next().is_some()
    }

    /// The length past which the queue would push messages out, rather than only refuse them.
    pub fn lossy_limit(&self) -> Option<u64> {
        let refuses = self.settings("overflow").next().is_some_and(|mode| mode == "reject-publish");
        self.settings("max-length").filter_map(Value::as_u64).min().filter(|_| !refuses)
    }

    pub fn reading(&self) -> Reading {
        if self.auto_delete {
            // It would go with its consumer, and take along whatever was left.
            Reading::Get
        } else if self.kind == "quorum" && self.settings("single-active-consumer").any(|flag| flag == true) {
            // RabbitMQ refuses `basic.get` on these.
            Reading::Consume
        } else {
            Reading::GetThenConsume
        }
    }

    /// The argument, then the policy's value.
    fn settings(&self, key: &str) -> impl Iterator<Item = &Value> {
        let from_policy = self.effective_policy_definition.as_ref().and_then(|policy| policy.get(key));
        self.arguments.get(format!("x-{key}")).into_iter().chain(from_policy)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn queue(arguments: Value, policy: Value) -> Queue {
        Queue { arguments, effective_policy_definition: Some(policy), ..Queue::default() }
    }

    #[test]
    fn a_delay_queue_may_take_half_of_its_settings_from_a_policy() {
        assert!(queue(json!({ "x-dead-letter-exchange": "" }), json!({ "message-ttl": 0 })).delays());
        assert!(!queue(json!({ "x-message-ttl": 5 }), json!([])).delays());
        assert!(!queue(json!({}), json!({ "dead-letter-exchange": "failed" })).delays());
    }

    #[test]
    fn the_lower_length_limit_counts_unless_the_queue_only_refuses() {
        assert_eq!(queue(json!({ "x-max-length": 9 }), json!({ "max-length": 4 })).lossy_limit(), Some(4));
        assert_eq!(
            queue(json!({ "x-max-length": 9 }), json!({ "overflow": "reject-publish" })).lossy_limit(),
            None
        );
    }
}
