use serde::{Deserialize, Serialize};

use super::FieldValue;

/// A decoded field table. Keys are bytes, as on the wire, and at most 255 of them.
#[derive(Debug, Default, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct FieldTable(Vec<(Vec<u8>, FieldValue)>);

impl FieldTable {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&[u8], &FieldValue)> {
        self.0.iter().map(|(key, value)| (key.as_slice(), value))
    }

    pub fn get(&self, key: impl AsRef<[u8]>) -> Option<&FieldValue> {
        self.position(key.as_ref()).map(|position| &self.0[position].1)
    }

    /// Replaces the value in place, or adds it at the end.
    pub fn set(&mut self, key: &str, value: impl Into<FieldValue>) {
        match self.position(key.as_bytes()) {
            Some(position) => self.0[position].1 = value.into(),
            None => self.0.push((key.into(), value.into())),
        }
    }

    pub fn with(mut self, key: &str, value: impl Into<FieldValue>) -> Self {
        self.set(key, value);
        self
    }

    /// Removes every entry with this key, and returns the first.
    pub fn remove(&mut self, key: &str) -> Option<FieldValue> {
        let mut removed = self.0.extract_if(.., |(name, _)| name == key.as_bytes());
        let first = removed.next();
        removed.for_each(drop);
        first.map(|(_, value)| value)
    }

    /// Key order and integers of one width, so that equal tables compare equal.
    pub fn normalized(&self) -> Self {
        let mut table: Self = self.iter().map(|(key, value)| (key, value.widened())).collect();
        table.0.sort();
        table
    }

    /// Appends the entries, without a length prefix.
    pub fn encode_entries(&self, out: &mut Vec<u8>) {
        for (key, value) in &self.0 {
            out.push(u8::try_from(key.len()).expect("keys are short strings"));
            out.extend_from_slice(key);
            value.encode(out);
        }
    }

    fn position(&self, key: &[u8]) -> Option<usize> {
        self.0.iter().position(|(name, _)| name == key)
    }
}

impl<K: Into<Vec<u8>>> FromIterator<(K, FieldValue)> for FieldTable {
    fn from_iter<I: IntoIterator<Item = (K, FieldValue)>>(entries: I) -> Self {
        Self(entries.into_iter().map(|(key, value)| (key.into(), value)).collect())
    }
}
