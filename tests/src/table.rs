//! Field tables, written and compared as JSON.

use lapin::types::{AMQPValue, FieldTable};
use serde_json::{Value, json};

/// A field table, as in `table! { "x-message-ttl": 100 }`. Integers become 64 bits wide.
#[macro_export]
macro_rules! table {
    ($($entries:tt)*) => { $crate::table_from_json(&$crate::json!({ $($entries)* })) };
}

pub fn table_from_json(object: &Value) -> FieldTable {
    let mut table = FieldTable::default();
    for (name, value) in object.as_object().unwrap() {
        table.insert(name.as_str().into(), from_json(value));
    }
    table
}

fn from_json(value: &Value) -> AMQPValue {
    match value {
        Value::Null => AMQPValue::Void,
        Value::Bool(flag) => AMQPValue::Boolean(*flag),
        Value::Number(number) => number
            .as_i64()
            .map_or_else(|| AMQPValue::Double(number.as_f64().unwrap()), AMQPValue::LongLongInt),
        Value::String(text) => AMQPValue::LongString(text.as_str().into()),
        Value::Array(items) => AMQPValue::FieldArray(items.iter().map(from_json).collect::<Vec<_>>().into()),
        Value::Object(_) => AMQPValue::FieldTable(table_from_json(value)),
    }
}

pub(crate) fn to_json(value: &AMQPValue) -> Value {
    match value {
        AMQPValue::Boolean(flag) => json!(flag),
        AMQPValue::ShortShortInt(number) => json!(number),
        AMQPValue::ShortInt(number) => json!(number),
        AMQPValue::LongInt(number) => json!(number),
        AMQPValue::LongLongInt(number) => json!(number),
        AMQPValue::Timestamp(seconds) => json!(seconds),
        AMQPValue::LongString(text) => json!(text.to_string()),
        AMQPValue::FieldArray(items) => items.as_slice().iter().map(to_json).collect(),
        AMQPValue::FieldTable(table) => {
            table.inner().iter().map(|(name, value)| (name.as_str(), to_json(value))).collect()
        }
        other => json!(format!("{other:?}")),
    }
}
