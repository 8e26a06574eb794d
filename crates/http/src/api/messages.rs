//! Publishing, getting and browsing.

use actix_web::HttpResponse;
use leveret_broker::{Delivery, Name, Page, Session, Settle, Settlement, Verdict};
use leveret_model::message::Message;
use leveret_model::queue::{Browsed, Place, RedriveFilter};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::call::Call;
use crate::error::{ApiError, Reply};
use crate::fields::merged;
use crate::json::Integer;
use crate::message::{Encoding, Excerpt, MessageForm, show};

/// Room for the largest message in base64.
const MAX_PUBLISH_BYTES: usize = 24 << 20;
/// A get stops early, once it holds this much.
const MAX_GET_BYTES: usize = 16 << 20;
const MAX_GET_COUNT: i64 = 10_000;
const DEFAULT_LIMIT: usize = 100;
const MAX_LIMIT: usize = 1000;
const DEFAULT_EXCERPT_BYTES: usize = 4096;

#[derive(Deserialize)]
struct GetForm {
    count: Integer,
    ackmode: AckMode,
    #[serde(default)]
    encoding: Encoding,
    truncate: Option<Integer>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum AckMode {
    AckRequeueTrue,
    AckRequeueFalse,
    RejectRequeueTrue,
    RejectRequeueFalse,
}

pub async fn publish(mut call: Call) -> Reply {
    let session = call.session()?;
    let form: MessageForm = call.body_within(MAX_PUBLISH_BYTES).await?;
    let message = form.into_message(&call.exchange("name")).map_err(ApiError::bad)?;
    Ok(HttpResponse::Ok().json(json!({ "routed": send(&session, message).await? })))
}

pub async fn get(mut call: Call) -> Reply {
    let GetForm { count, ackmode, encoding, truncate } = call.body().await?;
    let how = match ackmode {
        AckMode::AckRequeueTrue => Settlement::Return,
        AckMode::AckRequeueFalse => Settlement::Ack,
        AckMode::RejectRequeueTrue => Settlement::Fail,
        AckMode::RejectRequeueFalse => Settlement::Discard,
    };
    let excerpt =
        Excerpt { encoding, bytes: truncate.and_then(|bytes| bytes.0.try_into().ok()).unwrap_or(usize::MAX) };
    let taken = take(&call.session()?, &call.name(), count.0.min(MAX_GET_COUNT), how).await?;
    let rows = taken.iter().map(|(delivery, left)| {
        merged(
            show(&delivery.message, excerpt),
            json!({ "redelivered": delivery.redelivered, "message_count": left }),
        )
    });
    Ok(HttpResponse::Ok().json(Value::from_iter(rows)))
}

pub async fn browse(call: Call) -> Reply {
    let from = match cursor(&call)? {
        Some([priority, position]) => {
            Place { priority: priority.try_into().map_err(|_| bad_cursor())?, position }
        }
        None => Place::FRONT,
    };
    let filter = RedriveFilter {
        origin: call.text("origin").map(Name::from),
        reason: call.text("reason").map(Name::from),
    };
    let excerpt = excerpt(&call)?;
    let page = call.session()?.browse(&call.name(), filter, from, limit(&call)?).await?;
    let spell = |place: &Place| format!("{}.{}", place.priority, place.position);
    respond(page, spell, |Browsed { place, message, redelivered }| {
        let fate = message.fate();
        let history = json!({
            "cursor": spell(place),
            "redelivered": redelivered,
            "origin": fate.as_ref().map(|fate| fate.origin()),
            "reason": fate.as_ref().map(|fate| &fate.reason),
        });
        merged(show(message, excerpt), history)
    })
}

/// Whether it was routed. Once this returns, a majority has stored it.
pub async fn send(session: &Session, message: Message) -> Result<bool, ApiError> {
    let published = session.publish(vec![message]).await;
    published.error.map_or(Ok(()), Err)?;
    match published.receipt.await?.pop() {
        None => Ok(true),
        Some((_, Verdict::Unroutable)) => Ok(false),
        Some((_, Verdict::Refused)) => Err(ApiError::bad("a full queue refused the message")),
    }
}

/// Each with the number left behind it. All are held before any is settled, so a requeue gives no repeats.
pub async fn take(
    session: &Session,
    queue: &str,
    count: i64,
    how: Settlement,
) -> Result<Vec<(Delivery, u64)>, ApiError> {
    let consumer = session.new_consumer();
    let (mut taken, mut numbers, mut bytes) = (Vec::new(), Vec::new(), 0);
    while (taken.len() as i64) < count
        && bytes < MAX_GET_BYTES
        && let Some((delivery, left)) = session.get(queue, consumer).await?
    {
        bytes += delivery.message.weight();
        numbers.push(delivery.mark.number..delivery.mark.number + 1);
        taken.push((delivery, left));
    }
    session.settle(Settle { consumer, how, numbers });
    // Even if this fails, the acks may have taken effect, and then the answer holds the only copy.
    session.close().await;
    Ok(taken)
}

pub fn respond<T, C>(page: Page<T, C>, spell: impl Fn(&C) -> String, show: impl Fn(&T) -> Value) -> Reply {
    let items = Value::from_iter(page.items.iter().map(show));
    Ok(HttpResponse::Ok()
        .json(Value::from_iter([("items", items), ("next", json!(page.next.as_ref().map(spell)))])))
}

/// A cursor is numbers with dots between them.
pub fn cursor<const N: usize>(call: &Call) -> Result<Option<[u64; N]>, ApiError> {
    let parse = |text: &str| {
        text.split('.').map(|part| part.parse().ok()).collect::<Option<Vec<_>>>()?.try_into().ok()
    };
    call.text("cursor").map(|text| parse(text).ok_or_else(bad_cursor)).transpose()
}

pub fn bad_cursor() -> ApiError {
    ApiError::bad("the cursor is not the 'next' of an earlier page")
}

pub fn limit(call: &Call) -> Result<usize, ApiError> {
    match call.parameter("limit")?.or(call.parameter("page_size")?).unwrap_or(DEFAULT_LIMIT) {
        0 => Err(ApiError::bad("limit must be at least 1")),
        limit => Ok(limit.min(MAX_LIMIT)),
    }
}

pub fn excerpt(call: &Call) -> Result<Excerpt, ApiError> {
    let encoding =
        Encoding::deserialize(json!(call.text("encoding").unwrap_or("auto"))).map_err(ApiError::bad)?;
    let bytes = match call.text("truncate") {
        Some("none") => usize::MAX,
        _ => call.parameter("truncate")?.unwrap_or(DEFAULT_EXCERPT_BYTES),
    };
    Ok(Excerpt { encoding, bytes })
}
