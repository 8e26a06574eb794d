//! What RabbitMQ has and Leveret does not. Tools that list it find none, and those that set it are told.

use crate::call::Call;
use crate::error::{ApiError, Reply};
use crate::listing;

pub async fn list(call: Call) -> Reply {
    listing::values(&call, Vec::new()).await
}

pub async fn get(_: Call) -> Reply {
    Err(ApiError::NotFound)
}

pub async fn put(call: Call) -> Reply {
    let kind = call.request.path().split('/').nth(2).unwrap_or_default();
    Err(ApiError::bad(format!("Leveret does not support {kind}, and has stored nothing")))
}
