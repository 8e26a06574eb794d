//! Users, their passwords and their permissions.

use std::fmt;

use md5::Md5;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256, Sha512};
use subtle::ConstantTimeEq;

use super::Pattern;
use crate::error::ResourceKind;
use crate::ids::Name;

const SALT_BYTES: usize = 4;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct User {
    /// Without one, the user cannot log in with a password.
    pub password: Option<PasswordHash>,
    pub tags: Vec<Name>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum HashAlgorithm {
    Sha256,
    Sha512,
    Md5,
}

/// RabbitMQ's form: four bytes of salt, then the hash of the salt and the password.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct PasswordHash {
    pub algorithm: HashAlgorithm,
    pub salted: Vec<u8>,
}

impl PasswordHash {
    pub fn new(algorithm: HashAlgorithm, salt: [u8; SALT_BYTES], password: &[u8]) -> Self {
        let input = [&salt, password].concat();
        let hash = match algorithm {
            HashAlgorithm::Sha256 => Sha256::digest(input).to_vec(),
            HashAlgorithm::Sha512 => Sha512::digest(input).to_vec(),
            HashAlgorithm::Md5 => Md5::digest(input).to_vec(),
        };
        Self { algorithm, salted: [&salt, hash.as_slice()].concat() }
    }

    pub fn verify(&self, password: &[u8]) -> bool {
        let expected = self.salted.first_chunk().map(|salt| Self::new(self.algorithm, *salt, password));
        expected.is_some_and(|expected| expected.salted.ct_eq(&self.salted).into())
    }
}

impl fmt::Debug for PasswordHash {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "<{:?} hash>", self.algorithm)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Configure,
    Write,
    Read,
}

impl Access {
    pub fn name(self) -> &'static str {
        match self {
            Self::Configure => "configure",
            Self::Write => "write",
            Self::Read => "read",
        }
    }
}

/// The names that a user may act on in one virtual host.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Permissions {
    pub configure: Pattern,
    pub write: Pattern,
    pub read: Pattern,
}

impl Permissions {
    pub fn full() -> Self {
        Self { configure: Pattern::everything(), write: Pattern::everything(), read: Pattern::everything() }
    }

    /// The name by which permissions know a resource.
    pub fn name_of(kind: ResourceKind, name: &str) -> &str {
        if kind == ResourceKind::Exchange && name.is_empty() { "amq.default" } else { name }
    }

    pub fn allow(&self, access: Access, kind: ResourceKind, name: &str) -> bool {
        let pattern = match access {
            Access::Configure => &self.configure,
            Access::Write => &self.write,
            Access::Read => &self.read,
        };
        // As in RabbitMQ, an empty pattern grants nothing.
        !pattern.as_str().is_empty() && pattern.matches(Self::name_of(kind, name))
    }
}
