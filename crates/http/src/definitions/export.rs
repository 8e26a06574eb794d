//! Writes the catalog as a file that both Leveret and RabbitMQ import.

use std::collections::HashSet;

use leveret_broker::{Broker, Name};
use leveret_model::catalog::{PolicyKind, QueueRecord, Vhost, is_built_in};
use serde_json::{Value, json};

use crate::fields::{append, merged};
use crate::forms::policy::show_policy;
use crate::forms::topology::{queue_arguments, show_binding, show_exchange};
use crate::forms::user::{show_permissions, show_user};
use crate::forms::vhost::{show_metadata, show_vhost};
use crate::json::Shown;
use crate::{PRODUCT, RABBITMQ_VERSION, VERSION};

/// The entries of one list, already as text: a tree of 100,000 would take far more room.
#[derive(Default)]
struct Section(Vec<u8>);

#[derive(Default)]
struct Contents {
    parameters: Section,
    policies: Section,
    queues: Section,
    exchanges: Section,
    bindings: Section,
}

/// The whole cluster, or only one virtual host, whose entries then do not name it.
pub fn export(broker: &Broker, only: Option<Name>) -> Vec<u8> {
    let mut head = json!({
        "rabbit_version": RABBITMQ_VERSION,
        "rabbitmq_version": RABBITMQ_VERSION,
        "product_name": PRODUCT,
        "product_version": VERSION,
    });
    let mut contents = Contents::default();
    if let Some(vhost) = only {
        let metadata = broker.catalog(|catalog| Some(show_metadata(&catalog.vhosts.get(&vhost)?.options)));
        head = merged(head, json!({ "original_vhost_name": vhost, "metadata": metadata }));
        contents.add(broker, &vhost, &json!({}));
    } else {
        let vhosts: Vec<_> = broker.catalog(|catalog| catalog.vhosts.keys().cloned().collect());
        head = merged(head, cluster_sections(broker, &vhosts));
        vhosts.iter().for_each(|vhost| contents.add(broker, vhost, &json!({ "vhost": vhost })));
    }

    let mut file = Vec::new();
    append(&mut file, head);
    file.pop();
    let Contents { parameters, policies, queues, exchanges, bindings } = contents;
    let names = ["parameters", "policies", "queues", "exchanges", "bindings"];
    for (name, Section(entries)) in names.into_iter().zip([parameters, policies, queues, exchanges, bindings])
    {
        file.extend(format!(",\"{name}\":[").as_bytes());
        file.extend(entries);
        file.push(b']');
    }
    file.push(b'}');
    file
}

pub fn cluster_name_parameter(broker: &Broker) -> Value {
    json!({ "name": "cluster_name", "value": broker.cluster_name() })
}

fn cluster_sections(broker: &Broker, vhosts: &[Name]) -> Value {
    let global_parameters = [cluster_name_parameter(broker)];
    broker.catalog(|catalog| {
        let vhosts = || vhosts.iter().filter_map(|name| catalog.vhosts.get(name));
        let permissions = vhosts().flat_map(|vhost| {
            vhost
                .permissions
                .iter()
                .map(|(user, permissions)| show_permissions(&vhost.name, user, permissions))
        });
        Value::from_iter([
            ("users", Value::from_iter(catalog.users.iter().map(|(name, user)| show_user(name, user)))),
            ("vhosts", vhosts().map(show_vhost).collect()),
            ("permissions", permissions.collect()),
            ("topic_permissions", json!([])),
            ("global_parameters", json!(global_parameters)),
        ])
    })
}

impl Section {
    fn push(&mut self, home: &Value, entry: Value) {
        self.0.extend((!self.0.is_empty()).then_some(b','));
        append(&mut self.0, merged(entry, home.clone()));
    }
}

impl Contents {
    /// The catalog may change as it is read, so a binding is written only if both its ends were.
    fn add(&mut self, broker: &Broker, vhost: &str, home: &Value) {
        broker.catalog(|catalog| catalog.vhosts.get(vhost).map(|vhost| self.add_settings(vhost, home)));
        let (mut exchanges, mut bindings) = (HashSet::new(), Vec::new());
        broker.scan(
            vhost,
            |vhost| &vhost.exchanges,
            |name, exchange| {
                exchanges.insert(name.clone());
                bindings.extend(exchange.inbound.iter().cloned());
                if !is_built_in(name) {
                    self.exchanges.push(home, show_exchange(name, exchange.type_name(), &exchange.options));
                }
            },
        );
        broker.scan(
            vhost,
            |vhost| &vhost.queues,
            |name, queue| {
                if queue.owner.is_none() {
                    bindings.extend(queue.inbound.iter().cloned());
                    self.queues.push(home, show_queue(name, queue));
                }
            },
        );
        for binding in bindings.iter().filter(|binding| exchanges.contains(&binding.source)) {
            self.bindings.push(home, show_binding(binding));
        }
    }

    fn add_settings(&mut self, vhost: &Vhost, home: &Value) {
        for (name, policy) in vhost.policies.all(PolicyKind::User) {
            self.policies.push(home, merged(json!({ "name": name }), show_policy(policy)));
        }
        for (name, policy) in vhost.policies.all(PolicyKind::Operator) {
            self.parameters.push(
                home,
                json!({ "component": "operator_policy", "name": name, "value": show_policy(policy) }),
            );
        }
        if !vhost.limits.is_empty() {
            self.parameters
                .push(home, json!({ "component": "vhost-limits", "name": "limits", "value": vhost.limits }));
        }
    }
}

fn show_queue(name: &str, queue: &QueueRecord) -> Value {
    json!({
        "name": name,
        "durable": queue.options.durable,
        "auto_delete": queue.options.auto_delete,
        "arguments": Shown(queue_arguments(queue)),
    })
}
