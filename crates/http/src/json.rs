//! JSON as people and RabbitMQ's tools write it, and field tables as JSON.

use std::borrow::{Borrow, Cow};

use base64::prelude::{BASE64_STANDARD, Engine};
use leveret_broker::Name;
use leveret_model::field::{FieldTable, FieldValue, RawTable};
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Number, Value, json};

/// Reads UTF-8, or UTF-16 with a byte order mark.
pub fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, String> {
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(bytes);
    if is_damaged || text.contains('\0') {
        return Err("the text is not UTF-8; save it as UTF-8".into());
    }
    // Serde would fill a struct from an array, by position.
    if let Some(first) = text.trim_start().chars().next().filter(|first| *first != '{') {
        return Err(format!("invalid JSON: it must start with '{{', and starts with {first:?}"));
    }
    serde_json::from_str(&text).map_err(|error| format!("invalid JSON: {error}"))
}

/// For a field that may be `null` as well as absent.
pub fn or_default<'de, D: Deserializer<'de>, T: Default + Deserialize<'de>>(from: D) -> Result<T, D::Error> {
    Option::deserialize(from).map(Option::unwrap_or_default)
}

/// A boolean, perhaps in quotes.
pub fn flag<'de, D: Deserializer<'de>>(from: D) -> Result<bool, D::Error> {
    match Value::deserialize(from)? {
        Value::Null => Some(false),
        Value::String(text) => text.parse().ok(),
        other => other.as_bool(),
    }
    .ok_or_else(|| D::Error::custom("expected true or false"))
}

/// A whole number, perhaps in quotes.
#[derive(Debug, Default, Clone, Copy, Deserialize)]
#[serde(try_from = "Value")]
pub struct Integer(pub i64);

impl TryFrom<Value> for Integer {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let number = value.as_number().and_then(whole).or_else(|| value.as_str()?.parse().ok());
        number.map(Self).ok_or_else(|| format!("expected a whole number, got {value}"))
    }
}

/// Some tools write 1000 as `1000.0`.
fn whole(number: &Number) -> Option<i64> {
    let exact = number.as_f64().filter(|float| float.fract() == 0.0 && float.abs() < 2f64.powi(53));
    number.as_i64().or(exact.map(|float| float as i64))
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected tags as a list, or as text with commas")]
pub enum Tags {
    List(Vec<Name>),
    Text(String),
}

impl From<Tags> for Vec<Name> {
    fn from(tags: Tags) -> Self {
        match tags {
            Tags::List(tags) => tags,
            Tags::Text(text) => {
                text.split(',').map(str::trim).filter(|tag| !tag.is_empty()).map(Name::from).collect()
            }
        }
    }
}

/// A field table that AMQP could have carried.
#[derive(Default, Deserialize)]
#[serde(try_from = "Value")]
pub struct Table(pub FieldTable);

impl Table {
    pub fn encode(&self) -> Vec<u8> {
        let mut encoded = Vec::new();
        self.0.encode_entries(&mut encoded);
        encoded
    }
}

impl TryFrom<Value> for Table {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let table = match field_value(value)? {
            FieldValue::Table(table) => Self(table),
            FieldValue::Void => Self::default(),
            // Erlang and PHP cannot tell an empty object from an empty list.
            FieldValue::Array(items) if items.is_empty() => Self::default(),
            other => return Err(format!("expected an object, got '{other}'")),
        };
        RawTable(&table.encode()).validate().map_err(|problem| problem.to_string())?;
        Ok(table)
    }
}

fn field_value(value: Value) -> Result<FieldValue, String> {
    let entry = |(key, value): (String, Value)| match key.len() {
        ..=255 => Ok((key, field_value(value)?)),
        _ => Err("a key in a table may have at most 255 bytes".to_owned()),
    };
    Ok(match value {
        Value::Null => FieldValue::Void,
        Value::Bool(flag) => flag.into(),
        Value::Number(number) => match (whole(&number), number.as_f64()) {
            (Some(integer), _) => integer.into(),
            (_, float) => float.map_or(FieldValue::Void, |float| FieldValue::F64Bits(float.to_bits())),
        },
        Value::String(text) => FieldValue::String(text.into()),
        Value::Array(items) => {
            FieldValue::Array(items.into_iter().map(field_value).collect::<Result<_, _>>()?)
        }
        Value::Object(entries) => {
            FieldValue::Table(entries.into_iter().map(entry).collect::<Result<_, _>>()?)
        }
    })
}

/// Serializes a field table.
pub struct Shown<T>(pub T);

struct ShownValue<'a>(&'a FieldValue);

impl<T: Borrow<FieldTable>> Serialize for Shown<T> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_map(self.0.borrow().iter().map(|(key, value)| (text(key), ShownValue(value))))
    }
}

impl Serialize for ShownValue<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            FieldValue::Bool(flag) => flag.serialize(out),
            FieldValue::Timestamp(seconds) => seconds.serialize(out),
            FieldValue::Decimal { scale, digits } => {
                (f64::from(*digits) / 10f64.powi((*scale).into())).serialize(out)
            }
            FieldValue::String(bytes) | FieldValue::Bytes(bytes) => text(bytes).serialize(out),
            FieldValue::Array(items) => out.collect_seq(items.iter().map(ShownValue)),
            FieldValue::Table(table) => Shown(table).serialize(out),
            number => {
                number.as_integer().map_or_else(|| json!(number.as_number()), Value::from).serialize(out)
            }
        }
    }
}

/// A user's bytes as text, marked as RabbitMQ marks them when they are not.
pub fn text(bytes: &[u8]) -> Cow<'_, str> {
    let marked = |_| format!("Not UTF-8, base64 is: {}", BASE64_STANDARD.encode(bytes)).into();
    str::from_utf8(bytes).map_or_else(marked, Cow::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_comes_back_as_it_was_given() {
        let given = json!({ "z": 1, "a": [true, null, 0.5, "é"], "m": { "n": -7 } });
        assert_eq!(json!(Shown(&Table::try_from(given.clone()).unwrap().0)), given);
    }

    #[test]
    fn a_whole_number_may_have_a_point() {
        assert_eq!(
            Table::try_from(json!({ "ttl": 1000.0 })).unwrap().0.get("ttl"),
            Some(&FieldValue::I64(1000))
        );
    }

    #[test]
    fn a_table_that_amqp_could_not_carry_is_refused() {
        let deep = (0..70).fold(json!(1), |inner, _| json!({ "a": inner }));
        assert!(Table::try_from(deep).err().unwrap().contains("nest deeper"));
        assert!(Table::try_from(json!({ "a": { "k".repeat(256): 1 } })).err().unwrap().contains("255 bytes"));
    }

    #[test]
    fn text_saved_by_windows_is_read_or_refused_by_name() {
        let document = "\u{feff}{\r\n\"name\": \"café\"\r\n}";
        let utf16: Vec<u8> = document.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [document.as_bytes(), &utf16] {
            assert_eq!(parse(bytes), Ok(json!({ "name": "café" })));
        }
        for bytes in [b"{\"name\": \"caf\xe9\"}", &utf16[2..]] {
            assert!(parse::<Value>(bytes).unwrap_err().contains("UTF-8"));
        }
    }
}
