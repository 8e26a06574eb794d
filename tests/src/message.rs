//! Messages to publish.

use std::ops::Range;

use lapin::BasicProperties;
use lapin::options::BasicPublishOptions;
use lapin::types::FieldTable;

use crate::table;

#[derive(Clone, Default)]
pub struct Message {
    pub(crate) body: Vec<u8>,
    pub(crate) properties: BasicProperties,
    pub(crate) options: BasicPublishOptions,
}

/// A transient message with no properties.
pub fn message(body: impl Into<Vec<u8>>) -> Message {
    Message { body: body.into(), ..Message::default() }
}

/// The bodies "0", "1" and so on.
pub fn numbered(range: Range<usize>) -> Vec<String> {
    range.map(|number| number.to_string()).collect()
}

impl Message {
    pub fn with(mut self, change: impl FnOnce(BasicProperties) -> BasicProperties) -> Self {
        self.properties = change(self.properties);
        self
    }

    pub fn headers(self, headers: FieldTable) -> Self {
        self.with(|properties| properties.with_headers(headers))
    }

    pub fn expiring(self, millis: u64) -> Self {
        self.with(|properties| properties.with_expiration(millis.to_string().into()))
    }

    pub fn delayed(self, millis: u64) -> Self {
        self.headers(table! { "x-delay": millis })
    }

    /// Held under this id until `due`, in milliseconds since the epoch.
    pub fn scheduled(self, id: &str, due: u64) -> Self {
        self.headers(table! { "x-deliver-at": due, "x-schedule-id": id })
    }

    pub fn deduplicated_by(self, key: &str) -> Self {
        self.headers(table! { "x-deduplication-header": key })
    }

    pub fn mandatory(mut self) -> Self {
        self.options.mandatory = true;
        self
    }
}

impl From<&str> for Message {
    fn from(body: &str) -> Self {
        message(body)
    }
}

impl From<String> for Message {
    fn from(body: String) -> Self {
        message(body)
    }
}
