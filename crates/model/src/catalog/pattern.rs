use std::fmt;
use std::sync::{Arc, OnceLock};

use fancy_regex::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::ids::Name;

const MAX_PATTERN_BYTES: usize = 16 << 10;
/// Past this many backtracking steps, a name does not match.
const MAX_STEPS: usize = 100_000;

/// A regular expression for names. Look-around works, since policies such as `^(?!amq\.)` are common.
#[derive(Clone, Serialize, Deserialize)]
pub struct Pattern {
    text: Name,
    #[serde(skip)]
    compiled: Arc<OnceLock<Option<Regex>>>,
}

impl Pattern {
    pub fn new(text: &str) -> Result<Self, Error> {
        if text.len() > MAX_PATTERN_BYTES {
            return Err(Error::Invalid(
                format!("a pattern may have at most {MAX_PATTERN_BYTES} bytes").into(),
            ));
        }
        let regex = compile(text)
            .map_err(|problem| Error::Invalid(format!("invalid pattern '{text}': {problem}").into()))?;
        Ok(Self { text: text.into(), compiled: Arc::new(Some(regex).into()) })
    }

    pub fn everything() -> Self {
        Self { text: ".*".into(), compiled: Arc::default() }
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn is_everything(&self) -> bool {
        matches!(&*self.text, ".*" | "^.*$")
    }

    /// Whether it matches anywhere in the name.
    pub fn matches(&self, name: &str) -> bool {
        let regex = || self.compiled.get_or_init(|| compile(&self.text).ok()).as_ref();
        self.is_everything() || regex().is_some_and(|regex| regex.is_match(name).unwrap_or(false))
    }
}

fn compile(text: &str) -> Result<Regex, String> {
    RegexBuilder::new(text).backtrack_limit(MAX_STEPS).build().map_err(|error| error.to_string())
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl fmt::Debug for Pattern {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.fmt(formatter)
    }
}
