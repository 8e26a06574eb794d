use smallvec::SmallVec;

use super::{Target, Targets};

/// The targets of the bindings that share a key, in order. Bindings that differ only in their arguments repeat one.
#[derive(Default)]
pub(super) struct Bound(SmallVec<[Target; 1]>);

impl Bound {
    pub fn add(&mut self, target: Target) {
        self.0.insert(self.0.partition_point(|other| *other < target), target);
    }

    pub fn remove(&mut self, target: Target) -> &Self {
        if let Ok(index) = self.0.binary_search(&target) {
            self.0.remove(index);
        }
        self
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn copy_to(&self, targets: &mut Targets) {
        targets.extend_from_slice(&self.0);
    }
}
