//! Why a request fails, and how that looks on the wire.

use actix_web::http::StatusCode;
use actix_web::{HttpResponse, ResponseError};
use leveret_broker::{Error, ErrorKind};
use serde_json::json;

pub type Reply = Result<HttpResponse, ApiError>;

#[derive(Debug, thiserror::Error)]
pub enum ApiError {
    #[error("a user name and password are required")]
    NoCredentials,
    #[error("{0}")]
    NotAuthorised(String),
    #[error("a page of another site may not use this API")]
    CrossSite,
    #[error("Not Found")]
    NotFound,
    #[error("{0}")]
    BadRequest(String),
    #[error("{0}")]
    BadPagination(String),
    #[error("page {page} is past the last, {last}")]
    PageOutOfRange { page: usize, last: usize },
    #[error("the request body is larger than the limit of {} MiB", .0 >> 20)]
    TooLarge(usize),
    #[error("the request body did not arrive in time")]
    TooSlow,
    #[error("{0}")]
    Conflict(String),
    #[error(transparent)]
    Broker(#[from] Error),
}

impl ApiError {
    pub fn bad(reason: impl ToString) -> Self {
        Self::BadRequest(reason.to_string())
    }

    /// As in RabbitMQ, a refusal is a 401 even when the password was right.
    fn status_and_word(&self) -> (StatusCode, &'static str) {
        let refused = (StatusCode::UNAUTHORIZED, "not_authorised");
        let missing = (StatusCode::NOT_FOUND, "not_found");
        let bad = |word| (StatusCode::BAD_REQUEST, word);
        match self {
            Self::NoCredentials | Self::NotAuthorised(_) => refused,
            Self::CrossSite => (StatusCode::FORBIDDEN, "cross_site_request"),
            Self::NotFound => (StatusCode::NOT_FOUND, "Object Not Found"),
            Self::BadRequest(_) => bad("bad_request"),
            Self::BadPagination(_) => bad("invalid_pagination_parameters"),
            Self::PageOutOfRange { .. } => bad("page_out_of_range"),
            Self::TooLarge(_) => (StatusCode::PAYLOAD_TOO_LARGE, "payload_too_large"),
            Self::TooSlow => (StatusCode::REQUEST_TIMEOUT, "request_timeout"),
            Self::Conflict(_) => (StatusCode::CONFLICT, "conflict"),
            Self::Broker(Error::NoVhost(_)) => missing,
            Self::Broker(error) => match error.kind() {
                ErrorKind::AccessRefused | ErrorKind::NotAllowed => refused,
                ErrorKind::NotFound => missing,
                ErrorKind::ResourceLocked | ErrorKind::PreconditionFailed => bad("bad_request"),
                ErrorKind::Unavailable => (StatusCode::SERVICE_UNAVAILABLE, "unavailable"),
            },
        }
    }
}

impl ResponseError for ApiError {
    fn status_code(&self) -> StatusCode {
        self.status_and_word().0
    }

    fn error_response(&self) -> HttpResponse {
        let (status, word) = self.status_and_word();
        let mut response = HttpResponse::build(status);
        // Many clients send their password only when asked.
        if matches!(self, Self::NoCredentials | Self::Broker(Error::LoginRefused)) {
            response.insert_header(("www-authenticate", r#"Basic realm="Leveret", charset="UTF-8""#));
        }
        response.json(json!({ "error": word, "reason": self.to_string() }))
    }
}
