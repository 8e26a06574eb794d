//! The SASL mechanisms.

use leveret_model::field::{FieldValue, RawTable};

use crate::exception::{Exception, ReplyCode};

pub const MECHANISMS: &str = "PLAIN AMQPLAIN";

pub struct Credentials {
    pub user: String,
    pub password: Vec<u8>,
}

impl Credentials {
    pub fn read(mechanism: &str, response: &[u8]) -> Result<Self, Exception> {
        let credentials = match mechanism {
            "PLAIN" => Self::plain(response),
            "AMQPLAIN" => Self::amqplain(RawTable(response)),
            _ => {
                let cause = format!("unknown authentication mechanism '{mechanism}'");
                return Err(ReplyCode::CommandInvalid.because(cause));
            }
        };
        credentials.ok_or_else(|| {
            ReplyCode::AccessRefused
                .because(format!("Login was refused: the {mechanism} response is malformed"))
        })
    }

    fn plain(response: &[u8]) -> Option<Self> {
        // The first part names an identity to act as, which no user may choose.
        let mut parts = response.splitn(3, |byte| *byte == 0).skip(1);
        Some(Self { user: str::from_utf8(parts.next()?).ok()?.into(), password: parts.next()?.into() })
    }

    fn amqplain(response: RawTable) -> Option<Self> {
        response.validate().ok()?;
        let user = response.get("LOGIN").as_ref().and_then(FieldValue::as_str)?.into();
        Some(Self { user, password: response.get("PASSWORD")?.as_bytes()?.into() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(mechanism: &str, response: &[u8]) -> Result<(String, Vec<u8>), ReplyCode> {
        Credentials::read(mechanism, response)
            .map(|read| (read.user, read.password))
            .map_err(|error| error.code)
    }

    #[test]
    fn both_mechanisms_give_the_user_and_the_password() {
        let expected = Ok(("ann".into(), b"tea".into()));
        assert_eq!(read("PLAIN", b"\0ann\0tea"), expected);
        assert_eq!(read("PLAIN", b"root\0ann\0tea"), expected);
        assert_eq!(read("AMQPLAIN", b"\x05LOGINS\0\0\0\x03ann\x08PASSWORDS\0\0\0\x03tea"), expected);
    }

    #[test]
    fn a_malformed_response_or_an_unknown_mechanism_is_refused() {
        assert_eq!(read("PLAIN", b"ann\0tea"), Err(ReplyCode::AccessRefused));
        assert_eq!(read("AMQPLAIN", b"\x05LOGINS\xff\0\0\x03ann"), Err(ReplyCode::AccessRefused));
        assert_eq!(read("GSSAPI", b""), Err(ReplyCode::CommandInvalid));
    }
}
