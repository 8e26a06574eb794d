//! Writes an object's fields straight to the response, and only those that `columns` asks for.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Value, json};

/// No field nests deeper, and the bound keeps recursion short.
const MAX_DEPTH: usize = 6;

pub trait Row {
    fn render(&self, fields: &mut Fields);
}

impl Row for Value {
    fn render(&self, fields: &mut Fields) {
        self.as_object().into_iter().flatten().for_each(|(key, value)| fields.put(key, value));
    }
}

/// The fields to keep, each with those to keep inside it. None at all keeps everything.
#[derive(Default)]
pub struct Columns(BTreeMap<String, Columns>);

impl Columns {
    /// From the likes of `name,message_stats.publish_details.rate`.
    pub fn parse(list: Option<&str>) -> Self {
        let mut root = Self::default();
        for path in list.into_iter().flat_map(|list| list.split(',')) {
            path.trim()
                .splitn(MAX_DEPTH, '.')
                .fold(&mut root, |columns, key| columns.0.entry(key.into()).or_default());
        }
        root
    }

    pub fn write(&self, row: &impl Row, out: &mut Vec<u8>) {
        out.push(b'{');
        row.render(&mut Fields { out, columns: self, is_first: true });
        out.push(b'}');
    }

    pub fn value(&self, row: &impl Row) -> Value {
        let mut out = Vec::new();
        self.write(row, &mut out);
        serde_json::from_slice(&out).unwrap_or_default()
    }

    fn prune(&self, value: &mut Value) {
        match value {
            _ if self.0.is_empty() => {}
            Value::Object(entries) => {
                entries.retain(|key, value| self.0.get(key).map(|inner| inner.prune(value)).is_some())
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.prune(item)),
            _ => {}
        }
    }
}

pub struct Fields<'a> {
    out: &'a mut Vec<u8>,
    columns: &'a Columns,
    is_first: bool,
}

impl Fields<'_> {
    pub fn put(&mut self, key: &str, value: impl Serialize) {
        self.put_with(key, || value);
    }

    /// For a value that takes work.
    pub fn put_with<T: Serialize>(&mut self, key: &str, value: impl FnOnce() -> T) {
        let inner = self.columns.0.get(key);
        if inner.is_none() && !self.columns.0.is_empty() {
            return;
        }
        if !std::mem::take(&mut self.is_first) {
            self.out.push(b',');
        }
        append(self.out, key);
        self.out.push(b':');
        match inner.filter(|inner| !inner.0.is_empty()) {
            None => append(self.out, value()),
            Some(inner) => {
                let mut value = json!(value());
                inner.prune(&mut value);
                append(self.out, value);
            }
        }
    }
}

pub fn append(out: &mut Vec<u8>, value: impl Serialize) {
    serde_json::to_writer(out, &value).expect("our keys are text, and memory takes every write");
}

/// The fields of both objects.
pub fn merged(mut object: Value, more: Value) -> Value {
    if let (Value::Object(object), Value::Object(more)) = (&mut object, more) {
        object.extend(more);
    }
    object
}
