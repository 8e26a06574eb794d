//! Bindings. They have no names, so a path tells them apart by a key made of the routing key and the arguments.

use std::sync::Arc;

use actix_web::HttpResponse;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use leveret_broker::{Binding, Name, ResourceKind};
use leveret_model::field::FieldTable;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use sha2::{Digest, Sha256};

use crate::call::{Call, done};
use crate::error::{ApiError, Reply};
use crate::fields::{Fields, Row};
use crate::forms::topology::{BindingForm, show_binding};
use crate::listing;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');

struct BindingRow {
    vhost: Name,
    binding: Arc<Binding>,
}

impl Row for BindingRow {
    fn render(&self, fields: &mut Fields) {
        fields.put("vhost", &self.vhost);
        show_binding(&self.binding).render(fields);
        fields.put_with("properties_key", || properties_key(&self.binding));
    }
}

pub async fn list(call: Call) -> Reply {
    let mut rows = Vec::new();
    for vhost in call.vhost_names() {
        let mut add = |binding| rows.push(BindingRow { vhost: vhost.clone(), binding });
        call.broker.scan(&vhost, |vhost| &vhost.queues, |name, _| add(implicit(name)));
        call.broker.scan(
            &vhost,
            |vhost| &vhost.exchanges,
            |_, exchange| exchange.bindings.iter().cloned().for_each(&mut add),
        );
    }
    respond(&call, rows).await
}

pub async fn from_exchange(call: Call) -> Reply {
    let source = call.exchange("source");
    let mut bindings =
        call.in_vhost(|vhost| Some(Vec::from_iter(vhost.exchanges.get(&source)?.bindings.iter().cloned())))?;
    if source.is_empty() {
        call.broker.scan(&call.vhost(), |vhost| &vhost.queues, |name, _| bindings.push(implicit(name)));
    }
    respond(&call, rows(&call, bindings)).await
}

pub async fn to_destination(call: Call) -> Reply {
    respond(&call, rows(&call, inbound(&call)?)).await
}

pub async fn get(call: Call) -> Reply {
    listing::object(&call, BindingRow { vhost: call.vhost(), binding: find(&call)? })
}

pub async fn create(mut call: Call) -> Reply {
    let (kind, destination) = destination(&call);
    let binding = call.body::<BindingForm>().await?.binding(call.exchange("source"), kind, destination);
    let escape = |text: &str| utf8_percent_encode(text, ESCAPED).to_string();
    let location =
        format!("{}/{}", escape(&binding.destination), escape(&properties_key(&binding)).replace("%7E", "~"));
    call.session()?.bind(binding).await?;
    Ok(HttpResponse::Created().insert_header(("location", location)).finish())
}

pub async fn delete(call: Call) -> Reply {
    call.session()?.unbind(Arc::unwrap_or_clone(find(&call)?)).await?;
    done()
}

async fn respond(call: &Call, rows: Vec<BindingRow>) -> Reply {
    listing::list(call, rows, |row| &row.binding.destination, async |rows| Ok(rows)).await
}

fn rows(call: &Call, bindings: Vec<Arc<Binding>>) -> Vec<BindingRow> {
    bindings.into_iter().map(|binding| BindingRow { vhost: call.vhost(), binding }).collect()
}

fn destination(call: &Call) -> (ResourceKind, Name) {
    if call.has_segment("queue") {
        (ResourceKind::Queue, call.segment("queue"))
    } else {
        (ResourceKind::Exchange, call.exchange("exchange"))
    }
}

/// The bindings to the path's destination, from its source if it has one.
fn inbound(call: &Call) -> Result<Vec<Arc<Binding>>, ApiError> {
    let mut bindings: Vec<_> = call.in_vhost(|vhost| match destination(call) {
        (ResourceKind::Queue, name) => Some(
            [implicit(&name)].into_iter().chain(vhost.queues.get(&name)?.inbound.iter().cloned()).collect(),
        ),
        (ResourceKind::Exchange, name) => Some(vhost.exchanges.get(&name)?.inbound.iter().cloned().collect()),
    })?;
    if call.has_segment("source") {
        let source = call.exchange("source");
        bindings.retain(|binding| binding.source == source);
    }
    Ok(bindings)
}

/// Clients make up keys too, and escape them in their own ways, so it is the meaning that is compared.
fn find(call: &Call) -> Result<Arc<Binding>, ApiError> {
    let key = call.segment("key");
    let (routing_key, digest) = key.split_once('~').unwrap_or((&key, ""));
    let routing_key = percent_decode_str(&routing_key.replace('+', " ")).collect::<Vec<_>>();
    let is_meant = |binding: &Arc<Binding>| {
        binding.routing_key.as_bytes() == routing_key && arguments_digest(&binding.arguments) == digest
    };
    inbound(call)?.into_iter().find(is_meant).ok_or(ApiError::NotFound)
}

fn implicit(queue: &Name) -> Arc<Binding> {
    let (destination, routing_key) = (queue.clone(), queue.clone());
    Arc::new(Binding {
        source: Name::default(),
        kind: ResourceKind::Queue,
        destination,
        routing_key,
        arguments: Default::default(),
    })
}

fn properties_key(binding: &Binding) -> String {
    let key = utf8_percent_encode(&binding.routing_key, ESCAPED).to_string().replace("%20", "+");
    let digest = arguments_digest(&binding.arguments);
    if digest.is_empty() && !key.is_empty() { key } else { format!("{key}~{digest}") }
}

fn arguments_digest(arguments: &FieldTable) -> String {
    if arguments.is_empty() {
        return String::new();
    }
    let mut encoded = Vec::new();
    arguments.encode_entries(&mut encoded);
    BASE64_URL_SAFE_NO_PAD.encode(&Sha256::digest(encoded)[..9])
}
