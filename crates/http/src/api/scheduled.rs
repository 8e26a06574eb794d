//! Messages that are held for later delivery.

use leveret_broker::{HeldCursor, HeldFilter, Name};
use leveret_model::ids::ShardId;
use leveret_model::shard::Scheduled;
use leveret_model::time::{Millis, Time};
use serde::Deserialize;
use serde_json::{Value, json};

use super::messages::{bad_cursor, cursor, excerpt, limit, respond};
use crate::call::{Call, done, exchange_named};
use crate::error::{ApiError, Reply};
use crate::fields::merged;
use crate::listing;
use crate::message::{self, Excerpt};

pub async fn list(call: Call) -> Reply {
    let earliest = HeldCursor { due: time(call.parameter("from")?.unwrap_or(0)), ..HeldCursor::default() };
    let from = match cursor(&call)? {
        Some([due, shard, number]) => {
            HeldCursor { due: Time(due), shard: ShardId(shard.try_into().map_err(|_| bad_cursor())?), number }
        }
        None => earliest,
    };
    let filter = HeldFilter {
        exchange: call.text("exchange").map(|name| exchange_named(name.into())),
        routing_key: call.text("routing_key").map(Name::from),
        before: call.parameter("to")?.map_or(Time::NEVER, |last| time(last).after(Millis(1))),
    };
    let excerpt = excerpt(&call)?;
    let page = call.session()?.held(filter, from.max(earliest), limit(&call)?).await?;
    respond(page, |next| format!("{}.{}.{}", next.due.0, next.shard, next.number), |held| show(held, excerpt))
}

pub async fn get(call: Call) -> Reply {
    let excerpt = excerpt(&call)?;
    listing::single(&call, call.session()?.find_held(&call.name()).await?.map(|held| show(&held, excerpt)))
}

pub async fn reschedule(mut call: Call) -> Reply {
    #[derive(Deserialize)]
    struct Form {
        deliver_at: u64,
    }
    let Form { deliver_at } = call.body().await?;
    changed(call.session()?.reschedule(&call.name(), time(deliver_at)).await?)
}

pub async fn cancel(call: Call) -> Reply {
    changed(call.session()?.unschedule(&call.name()).await?)
}

fn changed(was_held: bool) -> Reply {
    if was_held { done() } else { Err(ApiError::NotFound) }
}

fn time(millis_since_epoch: u64) -> Time {
    Time(0).after(Millis(millis_since_epoch))
}

fn show(held: &Scheduled, excerpt: Excerpt) -> Value {
    let shown = merged(
        json!({ "id": held.id, "deliver_at": held.slot.due.0 / 1000 }),
        message::show(&held.message, excerpt),
    );
    // The exchange that holds it may be behind the one that it was published to.
    merged(shown, json!({ "exchange": held.exchange }))
}
