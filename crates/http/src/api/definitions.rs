//! Exporting and importing definitions.

use std::convert::Infallible;

use actix_web::http::header::ContentType;
use actix_web::{HttpResponse, web};
use bytes::Bytes;
use leveret_broker::Error;

use crate::access::header;
use crate::call::Call;
use crate::definitions::{self, Definitions, Existing};
use crate::error::{ApiError, Reply};

const MAX_FILE_BYTES: usize = 64 << 20;

pub async fn export(call: Call) -> Reply {
    let (broker, vhost) = (call.broker.clone(), call.has_segment("vhost").then(|| call.vhost()));
    let file =
        web::block(move || definitions::export(&broker, vhost)).await.map_err(|_| Error::Unavailable)?;
    Ok(HttpResponse::Ok().content_type(ContentType::json()).body(file))
}

pub async fn import(mut call: Call) -> Reply {
    let mut file = call.bytes(MAX_FILE_BYTES).await?;
    if let Some(boundary) =
        header(&call.request, "content-type").and_then(|kind| multer::parse_boundary(kind).ok())
    {
        file = uploaded(file, boundary).await?;
    }
    let (broker, vhost) = (call.broker.clone(), call.has_segment("vhost").then(|| call.vhost()));
    let plan = web::block(move || Definitions::parse(&file)?.plan(&broker, vhost, Existing::MustMatch));
    let imported = async { plan.await.map_err(|_| Error::Unavailable)??.carry_out(&call.broker).await };
    match imported.await {
        Ok(summary) => Ok(HttpResponse::Ok().json(summary)),
        Err(error @ Error::Unavailable) => Err(error.into()),
        // The fault is in the file, even where that is a name that cannot be found.
        Err(error) => Err(ApiError::bad(format!("nothing was imported: {error}"))),
    }
}

async fn uploaded(form: Bytes, boundary: String) -> Result<Bytes, ApiError> {
    let mut parts = multer::Multipart::new(futures::stream::iter([Ok::<_, Infallible>(form)]), boundary);
    while let Some(part) = parts.next_field().await.map_err(ApiError::bad)? {
        if part.name() == Some("file") {
            return part.bytes().await.map_err(ApiError::bad);
        }
    }
    Err(ApiError::bad("the form has no field named 'file'"))
}
