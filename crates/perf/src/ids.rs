//! The ids by which a broker knows messages: a range, visited in a scattered order.

use std::ops::Range;

use rand::{Rng, SeedableRng, rngs::SmallRng};

/// Keeps the place of an id in a rendered frame.
pub const BLANK: &str = "################";

/// Steps round the range by a stride that shares no factor with its length, so a round meets each id once.
#[derive(Clone)]
pub struct Ids {
    first: u64,
    length: u64,
    stride: u64,
    offset: u64,
}

impl Ids {
    pub fn new(range: Range<u64>, seed: u64) -> Self {
        let (mut random, length) = (SmallRng::seed_from_u64(seed), range.end - range.start);
        let stride = loop {
            let stride = random.random_range(1..=length);
            if greatest_common_divisor(stride, length) == 1 {
                break stride;
            }
        };
        Self { first: range.start, length, stride, offset: random.random_range(0..length) }
    }

    /// Writes the next id in hexadecimal over the blank that `out` starts with.
    pub fn write_next(&mut self, out: &mut [u8]) {
        let id = self.advance();
        for (place, digit) in out[..BLANK.len()].iter_mut().rev().enumerate() {
            *digit = b"0123456789abcdef"[(id >> (4 * place)) as usize % 16];
        }
    }

    fn advance(&mut self) -> u64 {
        self.offset =
            self.offset.checked_sub(self.stride).unwrap_or_else(|| self.length - self.stride + self.offset);
        self.first + self.offset
    }
}

fn greatest_common_divisor(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn round(range: Range<u64>, seed: u64) -> Vec<u64> {
        let mut ids = Ids::new(range.clone(), seed);
        range.map(|_| ids.advance()).collect()
    }

    #[test]
    fn a_round_meets_each_id_once() {
        for length in 1..100 {
            let mut ids = round(7..7 + length, length);
            ids.sort();
            assert_eq!(ids, Vec::from_iter(7..7 + length));
        }
    }

    #[test]
    fn the_seed_decides_the_order() {
        assert_eq!(round(0..1000, 1), round(0..1000, 1));
        assert_ne!(round(0..1000, 1), round(0..1000, 2));
    }
}
