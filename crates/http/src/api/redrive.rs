//! Sending dead letters home.

use std::time::Duration;

use actix_web::HttpResponse;
use leveret_broker::{Error, Name};
use leveret_model::queue::{Redrive, RedriveFilter};
use serde::Deserialize;

use crate::call::Call;
use crate::error::{ApiError, Reply};

const PATIENCE: Duration = Duration::from_secs(5);

/// A misspelled filter must not come to mean "everything".
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RedriveForm {
    origin: Option<Name>,
    reason: Option<Name>,
    count: Option<u64>,
    target: Option<Name>,
}

pub async fn start(mut call: Call) -> Reply {
    let RedriveForm { origin, reason, count, target } = call.body().await?;
    let request = Redrive { filter: RedriveFilter { origin, reason }, count, target };
    match call.session()?.redrive(&call.name(), request, PATIENCE).await {
        Ok(progress) if progress.done => Ok(HttpResponse::Ok().json(progress)),
        Ok(progress) => Ok(HttpResponse::Accepted().json(progress)),
        Err(Error::InUse(queue)) => Err(ApiError::Conflict(format!("a redrive of {queue} is under way"))),
        Err(error) => Err(error.into()),
    }
}

pub async fn progress(call: Call) -> Reply {
    Ok(HttpResponse::Ok()
        .json(call.session()?.redrive_progress(&call.name()).await?.ok_or(ApiError::NotFound)?))
}
