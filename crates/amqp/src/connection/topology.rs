//! The methods of the exchange and queue classes, as broker calls.

use amq_protocol::types::ShortString;
use leveret_broker::{Binding, ExchangeOptions, QueueOptions, Session};
use leveret_model::error::{Error, ResourceKind};
use leveret_model::field::FieldTable;

use crate::channel::{Outcome, wire_count};
use crate::wire::{Method, method};

pub async fn ask(
    session: &Session,
    Method { id, fields, table: arguments }: Method,
) -> Result<Outcome, Error> {
    Ok(Outcome::Reply(match fields {
        method!(exchange::Declare { exchange, passive: true, .. }) => {
            session.check_exchange(exchange.as_str()).await?;
            method!(exchange::DeclareOk {})
        }
        method!(exchange::Declare { exchange, kind, durable, auto_delete, internal, .. }) => {
            let options = ExchangeOptions { durable, auto_delete, internal, arguments };
            session.declare_exchange(exchange.as_str(), kind.as_str(), options).await?;
            method!(exchange::DeclareOk {})
        }
        method!(exchange::Delete { exchange, if_unused, .. }) => {
            session.delete_exchange(exchange.as_str(), if_unused).await?;
            method!(exchange::DeleteOk {})
        }
        method!(exchange::Bind { source, destination, routing_key, .. }) => {
            session
                .bind(binding(ResourceKind::Exchange, [source, destination, routing_key], arguments))
                .await?;
            method!(exchange::BindOk {})
        }
        method!(exchange::Unbind { source, destination, routing_key, .. }) => {
            session
                .unbind(binding(ResourceKind::Exchange, [source, destination, routing_key], arguments))
                .await?;
            method!(exchange::UnbindOk {})
        }
        method!(queue::Declare { queue, passive: true, .. }) => {
            return session.check_queue(queue.as_str()).await.map(Outcome::Declared);
        }
        method!(queue::Declare { queue, durable, exclusive, auto_delete, .. }) => {
            let options = QueueOptions { durable, exclusive, auto_delete, arguments };
            return session.declare_queue(queue.as_str(), options).await.map(Outcome::Declared);
        }
        method!(queue::Bind { exchange, queue, routing_key, .. }) => {
            session.bind(binding(ResourceKind::Queue, [exchange, queue, routing_key], arguments)).await?;
            method!(queue::BindOk {})
        }
        method!(queue::Unbind { exchange, queue, routing_key, .. }) => {
            session.unbind(binding(ResourceKind::Queue, [exchange, queue, routing_key], arguments)).await?;
            method!(queue::UnbindOk {})
        }
        method!(queue::Purge { queue, .. }) => {
            let message_count = wire_count(session.purge_queue(queue.as_str()).await?);
            method!(queue::PurgeOk { message_count })
        }
        method!(queue::Delete { queue, if_unused, if_empty, .. }) => {
            let message_count = wire_count(session.delete_queue(queue.as_str(), if_unused, if_empty).await?);
            method!(queue::DeleteOk { message_count })
        }
        _ => return Err(Error::Invalid(format!("unexpected {id}").into())),
    }))
}

fn binding(kind: ResourceKind, names: [ShortString; 3], arguments: FieldTable) -> Binding {
    let [source, destination, routing_key] = names.map(|name| name.as_str().into());
    Binding { source, kind, destination, routing_key, arguments }
}
