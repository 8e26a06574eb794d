//! Counts the bytes that a connection holds, in a way that no exit path can forget to undo.

use std::cell::Cell;
use std::rc::Rc;

#[derive(Default)]
pub struct Gauges {
    pub unanswered: Gauge,
    pub unfinished: Gauge,
    pub uncommitted: Gauge,
}

#[derive(Default)]
pub struct Gauge(Rc<Cell<usize>>);

impl Gauge {
    pub fn bytes(&self) -> usize {
        self.0.get()
    }

    pub fn charge(&self, bytes: usize) -> Charge {
        let mut charge = Charge { total: self.0.clone(), bytes: 0 };
        charge.add(bytes);
        charge
    }
}

/// Bytes that count until this is dropped.
pub struct Charge {
    total: Rc<Cell<usize>>,
    bytes: usize,
}

impl Charge {
    #[inline]
    pub fn add(&mut self, bytes: usize) {
        self.bytes += bytes;
        self.total.update(|total| total + bytes);
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.total.update(|total| total - self.bytes);
    }
}
