//! Short ways to write and read messages and tables.

use leveret_model::field::{FieldTable, FieldValue};
use leveret_model::message::{Message, Properties, Property};

macro_rules! table {
    ($($key:literal => $value:expr),* $(,)?) => {
        leveret_model::field::FieldTable::default()$(.with($key, $value))*
    };
}
pub(crate) use table;

pub fn message(exchange: &str, routing_key: &str, body: &str) -> Message {
    Message::new(exchange.as_bytes(), routing_key.as_bytes(), Properties::NONE, body.as_bytes())
}

/// Through the default exchange.
pub fn to(queue: &str, body: &str) -> Message {
    message("", queue, body)
}

pub fn texts(messages: &[Message]) -> Vec<&str> {
    messages.iter().map(Message::text).collect()
}

pub fn array<const N: usize>(texts: [&str; N]) -> FieldValue {
    FieldValue::Array(texts.map(FieldValue::from).into())
}

pub trait Handy {
    fn with_headers(self, headers: FieldTable) -> Self;
    fn expiring(self, millis: u64) -> Self;
    fn with_priority(self, priority: u8) -> Self;
    fn text(&self) -> &str;
    /// A header as text, or "" if it is missing.
    fn says(&self, header: &str) -> String;
    /// `x-death`, with each entry as "queue reason count".
    fn deaths(&self) -> Vec<String>;
}

impl Handy for Message {
    fn with_headers(self, headers: FieldTable) -> Self {
        let mut encoded = Vec::new();
        headers.encode_entries(&mut encoded);
        self.with_properties(&[(Property::Headers, Some(&encoded))])
    }

    fn expiring(self, millis: u64) -> Self {
        self.with_properties(&[(Property::Expiration, Some(millis.to_string().as_bytes()))])
    }

    fn with_priority(self, priority: u8) -> Self {
        self.with_properties(&[(Property::Priority, Some(&[priority]))])
    }

    fn text(&self) -> &str {
        str::from_utf8(self.body()).unwrap()
    }

    fn says(&self, header: &str) -> String {
        self.properties().headers().get(header).map(|value| value.to_string()).unwrap_or_default()
    }

    fn deaths(&self) -> Vec<String> {
        let Some(FieldValue::Array(deaths)) = self.properties().headers().get("x-death") else {
            return Vec::new();
        };
        let describe = |death: &FieldValue| {
            let FieldValue::Table(death) = death else { panic!("a death is a table") };
            ["queue", "reason", "count"].map(|key| death.get(key).unwrap().to_string()).join(" ")
        };
        deaths.iter().map(describe).collect()
    }
}
