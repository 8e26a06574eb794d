//! How long a requeued message waits before it is ready again.

use serde::{Deserialize, Serialize};

use crate::time::Millis;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Retry {
    /// After a reject or a lost consumer.
    pub on_failure: bool,
    /// After a nack.
    pub on_return: bool,
    pub min: Millis,
    pub max: Millis,
    /// Without one, the wait grows by `min` with each attempt.
    pub multiplier: Option<f64>,
    /// The largest share of the wait that chance may take off.
    pub jitter: f64,
}

impl Retry {
    /// `chance` lies from 0 up to 1.
    pub(super) fn wait(&self, attempts: u32, chance: f64) -> Millis {
        let growth = match self.multiplier {
            // Zero times infinity is not a number.
            Some(multiplier) => power(multiplier, attempts.saturating_sub(1)).min(f64::MAX),
            None => attempts.into(),
        };
        let wait = (self.min.0 as f64 * growth).min(self.max.0 as f64);
        Millis((wait * (1.0 - self.jitter * chance)).ceil() as u64)
    }
}

/// `powi` may round differently on another platform, and replicas must agree.
fn power(base: f64, exponent: u32) -> f64 {
    match exponent {
        0 => 1.0,
        _ => power(base * base, exponent / 2) * if exponent % 2 == 1 { base } else { 1.0 },
    }
}
