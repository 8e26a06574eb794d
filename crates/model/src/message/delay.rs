//! The headers that hold a message for later: `x-delay`, `x-deliver-at` and `x-schedule-id`.

use super::Message;
use crate::error::Error;
use crate::field::FieldValue;
use crate::ids::Name;
use crate::time::{Millis, Time};

const DELAY: &str = "x-delay";
const DELIVER_AT: &str = "x-deliver-at";
const SCHEDULE_ID: &str = "x-schedule-id";

impl Message {
    /// How long a delayed exchange holds the message. `None` routes it now.
    pub fn delay(&self) -> Result<Option<Millis>, Error> {
        let Some(value) = self.header(DELAY) else { return Ok(None) };
        match milliseconds(&value) {
            None => Err(bad_header(DELAY, "must be a number of milliseconds")),
            Some(delay) if delay <= 0 => Ok(None),
            Some(delay) if delay as u64 > Millis::LONGEST.0 => {
                Err(bad_header(DELAY, "is more than 10 years"))
            }
            Some(delay) => Ok(Some(Millis(delay as u64))),
        }
    }

    /// Until when any exchange holds the message. `None` routes it now.
    pub fn deliver_at(&self, now: Time) -> Result<Option<Time>, Error> {
        let since_epoch = match self.header(DELIVER_AT) {
            None => return Ok(None),
            Some(FieldValue::Timestamp(seconds)) => Some(seconds.saturating_mul(1000)),
            Some(value) => milliseconds(&value).and_then(|time| u64::try_from(time).ok()),
        };
        match since_epoch.map(|span| Time(0).after(Millis(span))) {
            None => Err(bad_header(DELIVER_AT, "must be milliseconds since the epoch, or a timestamp")),
            Some(time) if time > now.after(Millis::LONGEST) => {
                Err(bad_header(DELIVER_AT, "is more than 10 years away"))
            }
            Some(time) => Ok((time > now).then_some(time)),
        }
    }

    /// Whether it asks to be delivered at a time that has come: a past `x-deliver-at`, or an `x-delay` of zero.
    pub fn is_due_now(&self, now: Time) -> bool {
        let is_zero = |delay: FieldValue| milliseconds(&delay) == Some(0);
        self.header(DELIVER_AT)
            .map_or_else(|| self.header(DELAY).is_some_and(is_zero), |_| self.deliver_at(now) == Ok(None))
    }

    /// The name under which the message is held. It must fit a routing key, which is how clients cancel it.
    pub fn schedule_id(&self) -> Result<Option<Name>, Error> {
        let Some(value) = self.header(SCHEDULE_ID) else { return Ok(None) };
        let id =
            value.as_integer().map(|number| number.to_string().into()).or(value.as_str().map(Name::from));
        let id = id.filter(|id| (1..=255).contains(&id.len()));
        id.map(Some).ok_or_else(|| bad_header(SCHEDULE_ID, "must be an integer, or text of 1 to 255 bytes"))
    }

    /// The message as it leaves the schedule: a negative `x-delay` is not held again.
    pub(crate) fn released(self) -> Self {
        let Ok(Some(Millis(delay))) = self.delay() else { return self };
        self.rewritten(|draft| {
            let negated = -(delay as i64);
            let negated = match (draft.headers.get(DELAY), i32::try_from(negated)) {
                // Typed clients read the header back as the type that they sent.
                (Some(FieldValue::I32(_)), Ok(narrow)) => FieldValue::I32(narrow),
                _ => FieldValue::I64(negated),
            };
            draft.headers.set(DELAY, negated);
            // A loop with a delay in it is a retry that someone built, not a cycle.
            draft.notes.trail.clear();
        })
    }
}

fn milliseconds(value: &FieldValue) -> Option<i64> {
    let number = value.as_number().or_else(|| value.as_str()?.trim().parse().ok())?;
    (!number.is_nan()).then(|| number.ceil() as i64)
}

fn bad_header(name: &str, problem: &str) -> Error {
    Error::BadHeader { name: name.into(), problem: problem.into() }
}
