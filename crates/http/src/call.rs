//! A request whose caller has been admitted.

use std::collections::HashMap;
use std::str::FromStr;
use std::time::Duration;

use actix_web::{HttpRequest, HttpResponse, web};
use bytes::Bytes;
use leveret_broker::{Broker, Error, Name, Session};
use leveret_model::catalog::{CatalogCommand, Vhost, VhostCommand};
use percent_encoding::percent_decode_str;
use serde::de::DeserializeOwned;

use crate::Slot;
use crate::access::{Caller, Tag, refuse_cross_site};
use crate::error::{ApiError, Reply};

const MAX_BODY_BYTES: usize = 1 << 20;
const BODY_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Call {
    pub broker: Broker,
    pub caller: Caller,
    pub request: HttpRequest,
    segments: HashMap<String, Name>,
    query: HashMap<String, String>,
    payload: Option<web::Payload>,
}

impl Call {
    /// Checks the password, the tag, and the right to the virtual host if the path has a `{vhost}`.
    /// No byte of the body is read before that.
    pub async fn admit(
        slot: &Slot,
        request: HttpRequest,
        payload: web::Payload,
        tag: Tag,
    ) -> Result<Self, ApiError> {
        refuse_cross_site(&request)?;
        let broker = slot.borrow().clone().ok_or(Error::Unavailable)?;
        let caller = Caller::identify(&broker, &request).await?;
        caller.require(tag)?;
        // The router has left `%25`, `%2B` and `%2F` as they were.
        let decode =
            |(key, text): (&str, &str)| (key.into(), percent_decode_str(text).decode_utf8_lossy().into());
        let segments = request.match_info().iter().map(decode).collect();
        let query = web::Query::from_query(request.query_string()).map_err(ApiError::bad)?.0;
        let call = Self { broker, caller, request, segments, query, payload: Some(payload) };
        if call.has_segment("vhost")
            && !call.in_vhost(|vhost| Some(call.caller.sees(vhost, Tag::Administrator)))?
        {
            return Err(Error::VhostRefused { vhost: call.vhost(), user: call.caller.name().clone() }.into());
        }
        Ok(call)
    }

    pub fn has_segment(&self, key: &str) -> bool {
        self.segments.contains_key(key)
    }

    pub fn segment(&self, key: &str) -> Name {
        self.segments.get(key).expect("the route has this segment").clone()
    }

    /// Whether the path leaves the segment open, or gives it this value.
    pub fn selects(&self, key: &str, value: &str) -> bool {
        self.segments.get(key).is_none_or(|given| **given == *value)
    }

    pub fn vhost(&self) -> Name {
        self.segment("vhost")
    }

    pub fn name(&self) -> Name {
        self.segment("name")
    }

    /// A path cannot hold the empty name of the default exchange.
    pub fn exchange(&self, key: &str) -> Name {
        exchange_named(self.segment(key))
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.query.get(key).map(String::as_str).filter(|text| !text.is_empty())
    }

    pub fn parameter<T: FromStr>(&self, key: &str) -> Result<Option<T>, ApiError> {
        let parse =
            |text: &str| text.parse().map_err(|_| ApiError::bad(format!("'{text}' is not a valid {key}")));
        self.text(key).map(parse).transpose()
    }

    pub fn flag(&self, key: &str) -> Result<bool, ApiError> {
        match self.text(key).map(str::to_ascii_lowercase).as_deref() {
            None | Some("false") => Ok(false),
            Some("true") => Ok(true),
            Some(other) => Err(ApiError::bad(format!("{key} must be true or false, not '{other}'"))),
        }
    }

    pub async fn bytes(&mut self, limit: usize) -> Result<Bytes, ApiError> {
        let payload = self.payload.take().expect("a body is read once");
        let read = tokio::time::timeout(BODY_TIMEOUT, payload.to_bytes_limited(limit)).await;
        read.map_err(|_| ApiError::TooSlow)?.map_err(|_| ApiError::TooLarge(limit))?.map_err(ApiError::bad)
    }

    pub async fn body<T: DeserializeOwned>(&mut self) -> Result<T, ApiError> {
        self.body_within(MAX_BODY_BYTES).await
    }

    /// No body is the same as `{}`.
    pub async fn body_within<T: DeserializeOwned>(&mut self, limit: usize) -> Result<T, ApiError> {
        let bytes = self.bytes(limit).await?;
        crate::json::parse(if bytes.is_empty() { b"{}" } else { &bytes }).map_err(ApiError::bad)
    }

    /// The caller in the path's virtual host, with the permissions that they would have over AMQP.
    pub fn session(&self) -> Result<Session, ApiError> {
        Ok(self.broker.session(&self.caller.login, &self.vhost())?.0)
    }

    /// Finds something in the path's virtual host, or answers 404.
    pub fn in_vhost<R>(&self, find: impl FnOnce(&Vhost) -> Option<R>) -> Result<R, ApiError> {
        self.broker
            .catalog(|catalog| catalog.vhosts.get(&self.vhost()).and_then(find))
            .ok_or(ApiError::NotFound)
    }

    /// Reads the path's virtual host, or without one, each that the caller sees.
    pub fn each_vhost<R>(&self, overseer: Tag, read: impl FnMut(&Vhost) -> R) -> Vec<R> {
        self.broker.catalog(|catalog| {
            let selected = catalog.vhosts.values().filter(|vhost| self.selects("vhost", &vhost.name));
            selected.filter(|vhost| self.caller.sees(vhost, overseer)).map(read).collect()
        })
    }

    pub fn vhost_names(&self) -> Vec<Name> {
        self.each_vhost(Tag::Administrator, |vhost| vhost.name.clone())
    }

    pub async fn change_vhost(&self, command: VhostCommand) -> Result<(), Error> {
        self.broker.change(CatalogCommand::In(self.vhost(), command)).await
    }
}

pub fn exchange_named(name: Name) -> Name {
    if &*name == "amq.default" { "".into() } else { name }
}

pub fn done() -> Reply {
    Ok(HttpResponse::NoContent().finish())
}

pub fn stored(existed: bool) -> Reply {
    if existed { done() } else { Ok(HttpResponse::Created().finish()) }
}
