//! Messages as JSON.

use base64::prelude::{BASE64_STANDARD, Engine};
use leveret_model::message::{MAX_BODY_BYTES, Message, Properties, Property};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::json::{Integer, Shown, Table, text};

/// In the order of [`Property::ALL`].
const PROPERTY_NAMES: [&str; Property::ALL.len()] = [
    "content_type",
    "content_encoding",
    "headers",
    "delivery_mode",
    "priority",
    "correlation_id",
    "reply_to",
    "expiration",
    "message_id",
    "timestamp",
    "type",
    "user_id",
    "app_id",
    "cluster_id",
];

/// What a content header has room for, in the largest frame that a consumer can agree on.
const MAX_PROPERTY_BYTES: usize = (128 << 10) - 20;

#[derive(Debug, Default, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Encoding {
    /// Text where the bytes are UTF-8.
    #[default]
    #[serde(alias = "string")]
    Auto,
    Base64,
}

/// How much of a body to show, and in what form.
#[derive(Clone, Copy)]
pub struct Excerpt {
    pub encoding: Encoding,
    pub bytes: usize,
}

pub fn show(message: &Message, excerpt: Excerpt) -> Value {
    let body = message.body();
    let (payload, encoding) = match str::from_utf8(body).ok().filter(|_| excerpt.encoding == Encoding::Auto) {
        Some(text) => (text[..text.floor_char_boundary(excerpt.bytes)].to_owned(), "string"),
        None => (BASE64_STANDARD.encode(&body[..excerpt.bytes.min(body.len())]), "base64"),
    };
    let properties = message.properties().iter().map(|(property, bytes)| {
        let value = match property {
            Property::Headers => json!(Shown(&message.properties().headers().decode())),
            Property::DeliveryMode | Property::Priority | Property::Timestamp => {
                json!(bytes.iter().fold(0, |number: u64, byte| number << 8 | u64::from(*byte)))
            }
            _ => json!(text(bytes)),
        };
        (PROPERTY_NAMES[property as usize], value)
    });
    json!({
        "exchange": text(message.exchange()),
        "routing_key": text(message.routing_key()),
        "properties": Value::from_iter(properties),
        "payload_bytes": body.len(),
        "payload": payload,
        "payload_encoding": encoding,
        "truncated": body.len() > excerpt.bytes,
    })
}

#[derive(Deserialize)]
pub struct MessageForm {
    routing_key: String,
    payload: String,
    #[serde(default)]
    payload_encoding: Encoding,
    #[serde(default)]
    properties: Value,
}

impl MessageForm {
    pub fn into_message(self, exchange: &str) -> Result<Message, String> {
        let body = match self.payload_encoding {
            Encoding::Auto => self.payload.into_bytes(),
            Encoding::Base64 => BASE64_STANDARD
                .decode(self.payload)
                .map_err(|problem| format!("the payload is not base64: {problem}"))?,
        };
        let properties = match self.properties {
            Value::Object(properties) => encode_properties(properties)?,
            Value::Null => Properties::NONE.0.into(),
            Value::Array(items) if items.is_empty() => Properties::NONE.0.into(),
            _ => return Err("properties must be an object".into()),
        };
        check_size("an exchange name", exchange.len(), 255)?;
        check_size("a routing key", self.routing_key.len(), 255)?;
        check_size("the properties", properties.len(), MAX_PROPERTY_BYTES)?;
        check_size("a payload", body.len(), MAX_BODY_BYTES)?;
        Ok(Message::new(exchange.as_bytes(), self.routing_key.as_bytes(), Properties(&properties), &body))
    }
}

fn encode_properties(mut given: Map<String, Value>) -> Result<Vec<u8>, String> {
    let mut encoded = Vec::new();
    for (property, name) in Property::ALL.into_iter().zip(PROPERTY_NAMES) {
        if let Some(value) = given.remove(name).filter(|value| !value.is_null()) {
            encoded.push((
                property,
                encode_property(property, value).map_err(|problem| format!("{name}: {problem}"))?,
            ));
        }
    }
    let changes: Vec<_> =
        encoded.iter().map(|(property, bytes)| (*property, Some(bytes.as_slice()))).collect();
    Ok(Properties::NONE.with(&changes))
}

fn encode_property(property: Property, value: Value) -> Result<Vec<u8>, String> {
    let out_of_range = |_| "the number is out of range".to_owned();
    match (property, value) {
        (Property::Headers, value) => Ok(Table::try_from(value)?.encode()),
        (Property::DeliveryMode | Property::Priority, value) => {
            Ok(vec![u8::try_from(Integer::try_from(value)?.0).map_err(out_of_range)?])
        }
        (Property::Timestamp, value) => {
            Ok(u64::try_from(Integer::try_from(value)?.0).map_err(out_of_range)?.to_be_bytes().into())
        }
        (_, Value::String(text)) => check_size("it", text.len(), 255).map(|()| text.into()),
        (_, Value::Number(number)) => Ok(number.to_string().into()),
        _ => Err("expected text".into()),
    }
}

fn check_size(what: &str, size: usize, limit: usize) -> Result<(), String> {
    if size <= limit { Ok(()) } else { Err(format!("{what} may have at most {limit} bytes")) }
}
