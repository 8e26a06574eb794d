//! Header bindings, filed under the headers that they ask for.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Target, Targets};
use crate::field::{FieldTable, FieldValue, RawTable};

#[derive(Default)]
pub(super) struct Headers {
    /// By key, then by value. A void value asks only that the key be there.
    filed: FxHashMap<Vec<u8>, FxHashMap<FieldValue, Vec<Arc<Rule>>>>,
    /// `all` of nothing.
    unconditional: Vec<Arc<Rule>>,
}

#[derive(PartialEq)]
struct Rule {
    any: bool,
    wanted: Vec<(Vec<u8>, FieldValue)>,
    target: Target,
}

pub(super) struct Mode {
    any: bool,
    with_x: bool,
}

pub(super) fn mode(arguments: &FieldTable) -> Result<Mode, String> {
    let Some(value) = arguments.get("x-match") else { return Ok(Mode { any: false, with_x: false }) };
    match value.as_str() {
        Some(text @ ("all" | "any" | "all-with-x" | "any-with-x")) => {
            Ok(Mode { any: text.starts_with("any"), with_x: text.ends_with("-with-x") })
        }
        _ => Err(format!(
            "Invalid x-match field value '{value}'; expected all, any, all-with-x, or any-with-x"
        )),
    }
}

impl Rule {
    fn new(arguments: &FieldTable, target: Target) -> Option<Self> {
        let Mode { any, with_x } = mode(arguments).ok()?;
        let wanted =
            arguments.iter().filter(|(key, _)| *key != b"x-match" && (with_x || !key.starts_with(b"x-")));
        Some(Self {
            any,
            wanted: wanted.map(|(key, value)| (key.to_vec(), value.widened())).collect(),
            target,
        })
    }
}

impl Headers {
    pub fn bind(&mut self, arguments: &FieldTable, target: Target) {
        let Some(rule) = Rule::new(arguments, target).map(Arc::new) else { return };
        let mut places: Vec<_> = rule.wanted.iter().collect();
        if !rule.any {
            // Any one of its headers will find it, so take the one that finds the fewest others.
            let crowd = |(key, value): &&(Vec<u8>, FieldValue)| self.find(key, value).len();
            places = places.into_iter().min_by_key(crowd).into_iter().collect();
            if places.is_empty() {
                self.unconditional.push(rule.clone());
            }
        }
        for (key, value) in places {
            self.filed.entry(key.clone()).or_default().entry(value.clone()).or_default().push(rule.clone());
        }
    }

    pub fn unbind(&mut self, arguments: &FieldTable, target: Target) {
        let Some(rule) = Rule::new(arguments, target) else { return };
        let remove = |rules: &mut Vec<Arc<Rule>>| {
            rules.iter().position(|other| **other == rule).map(|index| rules.swap_remove(index)).is_some()
        };
        remove(&mut self.unconditional);
        for (key, value) in &rule.wanted {
            let Some(values) = self.filed.get_mut(key) else { continue };
            let removed = values.get_mut(value).is_some_and(remove);
            if values.get(value).is_some_and(Vec::is_empty) {
                values.remove(value);
            }
            if values.is_empty() {
                self.filed.remove(key);
            }
            if removed && !rule.any {
                return;
            }
        }
    }

    pub fn route(&self, headers: RawTable, targets: &mut Targets) {
        targets.extend(self.unconditional.iter().map(|rule| rule.target));
        let mut headers: Vec<_> = headers.iter().map(|(key, value)| (key, value.into_widened())).collect();
        headers.sort_by_key(|(key, _)| *key);
        headers.dedup_by_key(|(key, _)| *key);
        let has = |(key, wanted): &(Vec<u8>, FieldValue)| {
            let found = headers.binary_search_by_key(&key.as_slice(), |(key, _)| key);
            found.is_ok_and(|index| *wanted == FieldValue::Void || headers[index].1 == *wanted)
        };
        for (key, value) in &headers {
            let candidates = self.find(key, value).iter().chain(self.find(key, &FieldValue::Void));
            let matching = candidates.filter(|rule| rule.any || rule.wanted.iter().all(has));
            targets.extend(matching.map(|rule| rule.target));
        }
    }

    fn find(&self, key: &[u8], value: &FieldValue) -> &[Arc<Rule>] {
        self.filed.get(key).and_then(|values| values.get(value)).map_or(&[], Vec::as_slice)
    }
}
