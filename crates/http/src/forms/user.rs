//! Users and their permissions.

use base64::prelude::{BASE64_STANDARD, Engine};
use leveret_broker::Error;
use leveret_model::catalog::{HashAlgorithm, PasswordHash, Pattern, Permissions, User};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::json::Tags;

const ALGORITHMS: [(HashAlgorithm, &str); 3] = [
    (HashAlgorithm::Sha256, "rabbit_password_hashing_sha256"),
    (HashAlgorithm::Sha512, "rabbit_password_hashing_sha512"),
    (HashAlgorithm::Md5, "rabbit_password_hashing_md5"),
];

#[derive(Deserialize)]
pub struct UserForm {
    password: Option<String>,
    password_hash: Option<String>,
    hashing_algorithm: Option<String>,
    tags: Option<Tags>,
    #[serde(default)]
    pub limits: Value,
}

impl UserForm {
    /// Absent tags stay as they are in `current`. An absent password does not, as in RabbitMQ.
    pub fn user(self, current: Option<&User>) -> Result<User, Error> {
        let password = self.password(current).map_err(|problem| Error::Invalid(problem.into()))?;
        let tags = self.tags.map(Vec::from).or_else(|| Some(current?.tags.clone())).unwrap_or_default();
        Ok(User { password, tags })
    }

    fn password(&self, current: Option<&User>) -> Result<Option<PasswordHash>, String> {
        let given = |text: &Option<String>| text.clone().filter(|text| !text.is_empty());
        match (given(&self.password), given(&self.password_hash)) {
            (Some(_), Some(_)) => Err("give either password or password_hash, not both".into()),
            (Some(password), None) => {
                // A new salt for the same password would make a change of every import.
                let same = current
                    .and_then(|user| user.password.clone())
                    .filter(|hash| hash.verify(password.as_bytes()));
                Ok(same.or_else(|| {
                    Some(PasswordHash::new(HashAlgorithm::Sha256, rand::random(), password.as_bytes()))
                }))
            }
            (None, Some(hash)) => parse_hash(&hash, self.hashing_algorithm.as_deref()).map(Some),
            (None, None) => Ok(None),
        }
    }
}

/// The oldest exports name no algorithm, but the length of the hash tells it.
fn parse_hash(text: &str, named: Option<&str>) -> Result<PasswordHash, String> {
    let salted = BASE64_STANDARD.decode(text.trim()).map_err(|_| "password_hash is not base64")?;
    let is_named =
        |name: &str| named.is_none_or(|named| name.ends_with(&named.to_ascii_lowercase().replace('-', "")));
    let fits = |algorithm| PasswordHash::new(algorithm, [0; 4], b"").salted.len() == salted.len();
    match ALGORITHMS.into_iter().find(|(algorithm, name)| is_named(name) && fits(*algorithm)) {
        Some((algorithm, _)) => Ok(PasswordHash { algorithm, salted }),
        None => Err(format!(
            "password_hash is not a salted hash by {}; the known algorithms are {}",
            named.unwrap_or("any known algorithm"),
            ALGORITHMS.map(|(_, name)| name).join(", ")
        )),
    }
}

pub fn show_user(name: &str, user: &User) -> Value {
    let algorithm = user.password.as_ref().map_or(HashAlgorithm::Sha256, |hash| hash.algorithm);
    json!({
        "name": name,
        "password_hash": user.password.as_ref().map(|hash| BASE64_STANDARD.encode(&hash.salted)).unwrap_or_default(),
        "hashing_algorithm": ALGORITHMS.iter().find(|(known, _)| *known == algorithm).map(|(_, name)| name),
        "tags": user.tags,
        "limits": {},
    })
}

#[derive(Deserialize)]
pub struct PermissionsForm {
    configure: String,
    write: String,
    read: String,
}

impl PermissionsForm {
    pub fn permissions(&self) -> Result<Permissions, Error> {
        let (configure, write) = (Pattern::new(&self.configure)?, Pattern::new(&self.write)?);
        Ok(Permissions { configure, write, read: Pattern::new(&self.read)? })
    }
}

pub fn show_permissions(
    vhost: &str,
    user: &str,
    Permissions { configure, write, read }: &Permissions,
) -> Value {
    json!({ "user": user, "vhost": vhost, "configure": configure.as_str(), "write": write.as_str(), "read": read.as_str() })
}
