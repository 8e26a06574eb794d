//! Who is asking, and what their tags let them see.

use actix_web::HttpRequest;
use base64::prelude::{BASE64_STANDARD, Engine};
use leveret_broker::{Broker, Error, Login, Name};
use leveret_model::catalog::Vhost;
use serde::Serialize;

use crate::error::ApiError;

/// The tags that open the API. Each includes `Management`, and `Administrator` includes all.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Tag {
    Management,
    Policymaker,
    Monitoring,
    Administrator,
}

impl Tag {
    fn is_granted_by(self, tag: &str) -> bool {
        match tag {
            "administrator" => true,
            "monitoring" => matches!(self, Self::Management | Self::Monitoring),
            "policymaker" => matches!(self, Self::Management | Self::Policymaker),
            "management" => self == Self::Management,
            _ => false,
        }
    }
}

pub struct Caller {
    pub login: Login,
    pub tags: Vec<Name>,
}

impl Caller {
    pub async fn identify(broker: &Broker, request: &HttpRequest) -> Result<Self, ApiError> {
        let (user, password) = credentials(request).ok_or(ApiError::NoCredentials)?;
        let is_local = request.peer_addr().is_some_and(|peer| peer.ip().to_canonical().is_loopback());
        let login = broker.login(&user, &password, is_local).await?;
        let tags = broker.catalog(|catalog| catalog.users.get(login.user()).map(|user| user.tags.clone()));
        Ok(Self { login, tags: tags.ok_or(Error::LoginRefused)? })
    }

    pub fn name(&self) -> &Name {
        self.login.user()
    }

    pub fn has(&self, wanted: Tag) -> bool {
        self.tags.iter().any(|tag| wanted.is_granted_by(tag))
    }

    pub fn require(&self, tag: Tag) -> Result<(), ApiError> {
        let refusal =
            || format!("user '{}' lacks the tag {}", self.name(), format!("{tag:?}").to_lowercase());
        if self.has(tag) { Ok(()) } else { Err(ApiError::NotAuthorised(refusal())) }
    }

    /// A user sees the virtual hosts that they have permissions in, or with the `overseer` tag, all.
    pub fn sees(&self, vhost: &Vhost, overseer: Tag) -> bool {
        self.has(overseer) || vhost.permissions.contains_key(self.name())
    }
}

fn credentials(request: &HttpRequest) -> Option<(String, Vec<u8>)> {
    let (scheme, encoded) = header(request, "authorization")?.split_once(' ')?;
    let decoded =
        BASE64_STANDARD.decode(encoded.trim()).ok().filter(|_| scheme.eq_ignore_ascii_case("basic"))?;
    let colon = decoded.iter().position(|byte| *byte == b':')?;
    Some((str::from_utf8(&decoded[..colon]).ok()?.into(), decoded[colon + 1..].into()))
}

/// A browser adds the password that it remembers to any site's form, so it must say that the form is ours.
pub fn refuse_cross_site(request: &HttpRequest) -> Result<(), ApiError> {
    let is_foreign = match (header(request, "sec-fetch-site"), header(request, "origin")) {
        (Some(site), _) => !matches!(site, "same-origin" | "none"),
        (None, Some(origin)) => origin.split_once("://").map(|(_, host)| host) != header(request, "host"),
        (None, None) => false,
    };
    if is_foreign && !request.method().is_safe() { Err(ApiError::CrossSite) } else { Ok(()) }
}

pub fn header<'a>(request: &'a HttpRequest, name: &str) -> Option<&'a str> {
    str::from_utf8(request.headers().get(name)?.as_bytes()).ok()
}
