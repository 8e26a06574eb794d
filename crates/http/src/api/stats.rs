//! Counts and rates, under RabbitMQ's names.

use leveret_broker::Totals;
use serde::{Serialize, Serializer};

use crate::fields::{Fields, Row};

#[derive(Serialize)]
#[serde(untagged)]
enum Figure {
    Count(u64),
    Details { rate: f64 },
}

/// A count, and beside it, its change per second.
macro_rules! measured {
    ($($name:literal: $count:expr, $rate:expr;)*) => {
        [$(
            ($name, Figure::Count($count)),
            (concat!($name, "_details"), Figure::Details { rate: ($rate * 10.0).round() / 10.0 }),
        )*]
    };
}

/// How many messages wait.
pub struct Depth<'a>(pub &'a Totals);

impl Row for Depth<'_> {
    fn render(&self, fields: &mut Fields) {
        let Totals { counts, rates, delayed, .. } = self.0;
        let figures = measured! {
            "messages": counts.ready + counts.unacknowledged, rates.ready + rates.unacknowledged;
            "messages_ready": counts.ready, rates.ready;
            "messages_unacknowledged": counts.unacknowledged, rates.unacknowledged;
        };
        figures.into_iter().for_each(|(key, figure)| fields.put(key, figure));
        fields.put("messages_delayed", delayed);
    }
}

pub struct MessageStats<'a>(pub &'a Totals);

impl Serialize for MessageStats<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let Totals { counts, rates, .. } = self.0;
        out.collect_map(measured! {
            "publish": counts.published, rates.published;
            "deliver": counts.delivered, rates.delivered;
            "deliver_get": counts.delivered, rates.delivered;
            "redeliver": counts.redelivered, rates.redelivered;
            "ack": counts.acknowledged, rates.acknowledged;
            "dead_letter": counts.dead_lettered, rates.dead_lettered;
            "deduplicate": counts.deduplicated, rates.deduplicated;
        })
    }
}
