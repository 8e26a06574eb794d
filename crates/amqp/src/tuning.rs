//! The limits that a client and the node agree on.

use crate::exception::{Exception, ReplyCode};
use crate::limits::{CHANNEL_MAX, FRAME_MAX, FRAME_MIN, HEARTBEAT_SECONDS};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Tuning {
    pub channel_max: u16,
    pub frame_max: u32,
    pub heartbeat: u16,
}

impl Tuning {
    pub const OFFER: Self =
        Self { channel_max: CHANNEL_MAX, frame_max: FRAME_MAX, heartbeat: HEARTBEAT_SECONDS };

    /// Checks a client's answer. Where it sets no limit ours applies; its heartbeat stands, even 0.
    pub fn agreed(self) -> Result<Self, Exception> {
        Ok(Self {
            channel_max: within("channel_max", self.channel_max.into(), 1, CHANNEL_MAX.into())? as u16,
            frame_max: within("frame_max", self.frame_max, FRAME_MIN, FRAME_MAX)?,
            heartbeat: self.heartbeat,
        })
    }
}

fn within(name: &str, value: u32, lowest: u32, highest: u32) -> Result<u32, Exception> {
    let (problem, limit) = match value {
        0 => return Ok(highest),
        _ if value < lowest => ("lower than the minimum", lowest),
        _ if value > highest => ("higher than the maximum", highest),
        _ => return Ok(value),
    };
    Err(ReplyCode::NotAllowed
        .because(format!("negotiated {name} = {value} is {problem} allowed value ({limit})")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_client_without_limits_gets_ours_and_no_heartbeat() {
        let agreed = Tuning { channel_max: 0, frame_max: 0, heartbeat: 0 }.agreed();
        assert_eq!(agreed, Ok(Tuning { heartbeat: 0, ..Tuning::OFFER }));
    }

    #[test]
    fn a_value_out_of_range_is_refused_by_name() {
        let refusal = |tuning: Tuning| tuning.agreed().unwrap_err().text;
        assert_eq!(
            refusal(Tuning { frame_max: 4095, ..Tuning::OFFER }),
            "NOT_ALLOWED - negotiated frame_max = 4095 is lower than the minimum allowed value (4096)"
        );
        assert_eq!(
            refusal(Tuning { channel_max: 2048, ..Tuning::OFFER }),
            "NOT_ALLOWED - negotiated channel_max = 2048 is higher than the maximum allowed value (2047)"
        );
    }
}
