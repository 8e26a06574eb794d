//! What the broker checks and changes when a client publishes.

use super::{Message, Property};
use crate::error::Error;
use crate::field::FieldValue;
use crate::time::Millis;

impl Message {
    /// Checks the properties that rules will read, and hides `BCC` from consumers.
    pub fn admit(&mut self) -> Result<(), Error> {
        let properties = self.properties();
        if let Some(text) = properties.get(Property::Expiration)
            && self.expiration().is_none()
        {
            return Err(Error::BadExpiration(String::from_utf8_lossy(text).into()));
        }

        let headers = properties.headers();
        if headers.keys().any(|key| key == b"CC" || key == b"BCC") {
            for name in ["CC", "BCC"] {
                if !matches!(headers.get(name), None | Some(FieldValue::Array(_))) {
                    return Err(Error::BadHeader { name: name.into(), problem: "must be an array".into() });
                }
            }
            if headers.get("BCC").is_some() {
                *self = self.rewritten(|draft| draft.notes.blind_keys = keys_in(draft.headers.remove("BCC")));
            }
        }
        Ok(())
    }

    /// The message's own TTL.
    #[inline]
    pub fn expiration(&self) -> Option<Millis> {
        let text = str::from_utf8(self.properties().get(Property::Expiration)?).ok()?;
        text.parse().ok().map(Millis).filter(|ttl| *ttl <= Millis::LONGEST)
    }

    /// What a queue knows a repeat by.
    pub(crate) fn deduplication_header(&self) -> Option<Vec<u8>> {
        self.header("x-deduplication-header").map(FieldValue::into_identity)
    }

    /// The routing keys that `CC` adds.
    pub fn copy_keys(&self) -> Vec<Vec<u8>> {
        keys_in(self.properties().headers().get("CC"))
    }

    /// Visits the routing key, and those that `CC` and `BCC` add.
    #[inline]
    pub fn for_each_key(&self, mut visit: impl FnMut(&[u8])) {
        visit(self.routing_key());
        // A message that came with `BCC` keeps a header table, though perhaps an empty one.
        if self.properties().get(Property::Headers).is_some() {
            self.copy_keys().iter().chain(&self.notes().blind_keys).for_each(|key| visit(key));
        }
    }

    /// Clients send a void where their language had a null.
    #[inline]
    pub(super) fn header(&self, name: &str) -> Option<FieldValue> {
        self.properties().headers().get(name).filter(|value| *value != FieldValue::Void)
    }
}

fn keys_in(header: Option<FieldValue>) -> Vec<Vec<u8>> {
    let Some(FieldValue::Array(values)) = header else { return Vec::new() };
    values.iter().filter_map(FieldValue::as_bytes).map(Vec::from).collect()
}
