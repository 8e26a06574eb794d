//! The `x-delay` header of the delayed-message exchange.

use super::Message;
use crate::error::Error;
use crate::field::FieldValue;
use crate::time::Millis;

const HEADER: &str = "x-delay";

impl Message {
    /// How long a delayed exchange holds the message. `None` routes it now.
    pub fn delay(&self) -> Result<Option<Millis>, Error> {
        let Some(value) = self.properties().headers().get(HEADER) else { return Ok(None) };
        let refuse = |problem: &str| Error::BadHeader { name: HEADER.into(), problem: problem.into() };
        match milliseconds(&value) {
            _ if value == FieldValue::Void => Ok(None),
            None => Err(refuse("must be a number of milliseconds")),
            Some(delay) if delay <= 0 => Ok(None),
            Some(delay) if delay as u64 > Millis::LONGEST.0 => Err(refuse("is more than 10 years")),
            Some(delay) => Ok(Some(Millis(delay as u64))),
        }
    }

    /// The message as it leaves the delayed exchange: a negative `x-delay` is not held again.
    pub fn released(&self) -> Self {
        self.rewritten(|draft| {
            let Some(value) = draft.headers.get(HEADER) else { return };
            let negated = milliseconds(value).unwrap_or(0).saturating_neg();
            let negated = match (value, i32::try_from(negated)) {
                // Typed clients read the header back as the type that they sent.
                (FieldValue::I32(_), Ok(narrow)) => FieldValue::I32(narrow),
                _ => FieldValue::I64(negated),
            };
            draft.headers.set(HEADER, negated);
        })
    }
}

fn milliseconds(value: &FieldValue) -> Option<i64> {
    let number = value.as_number().or_else(|| value.as_str()?.trim().parse().ok())?;
    (!number.is_nan()).then(|| number.ceil() as i64)
}
