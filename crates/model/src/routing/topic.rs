//! A trie of binding keys. A routing key walks all its paths at once, so no pattern makes it backtrack.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::targets::Bound;
use super::{Target, Targets};

#[derive(Default)]
pub(super) struct Topics(Node);

#[derive(Default)]
struct Node {
    bound: Bound,
    words: FxHashMap<Box<[u8]>, Box<Node>>,
    /// `*`
    one_word: Option<Box<Node>>,
    /// `#`
    any_words: Option<Box<Node>>,
}

/// A node that the words so far can reach, and whether a `#` led to it, which can take more.
type Paths<'a> = SmallVec<[(&'a Node, bool); 8]>;

/// An empty key has no words, not one empty word.
fn words(key: &[u8]) -> impl Iterator<Item = &[u8]> {
    key.split(|byte| *byte == b'.').skip(usize::from(key.is_empty()))
}

impl Topics {
    pub fn bind(&mut self, pattern: &[u8], target: Target) {
        let node = words(pattern).fold(&mut self.0, |node, word| match word {
            b"*" => node.one_word.get_or_insert_default(),
            b"#" => node.any_words.get_or_insert_default(),
            _ => node.words.entry(word.into()).or_default(),
        });
        node.bound.add(target);
    }

    pub fn unbind(&mut self, pattern: &[u8], target: Target) {
        self.0.remove(&words(pattern).collect::<Vec<_>>(), target);
    }

    pub fn route(&self, key: &[u8], targets: &mut Targets) {
        let (mut paths, mut next) = (Paths::new(), Paths::new());
        self.0.enter(&mut paths);
        for word in words(key) {
            for (node, takes_more) in paths.drain(..) {
                if takes_more {
                    next.push((node, true));
                }
                for child in node.words.get(word).into_iter().chain(&node.one_word) {
                    child.enter(&mut next);
                }
            }
            if next.len() > 1 {
                next.sort_unstable_by_key(|(node, _)| std::ptr::from_ref(*node));
                next.dedup_by_key(|(node, _)| std::ptr::from_ref(*node));
            }
            std::mem::swap(&mut paths, &mut next);
        }
        paths.iter().for_each(|(node, _)| node.bound.copy_to(targets));
    }
}

impl Node {
    /// `#` may take no word at all, so reaching a node reaches the `#` below it too.
    fn enter<'a>(&'a self, paths: &mut Paths<'a>) {
        paths.push((self, false));
        let below = std::iter::successors(self.any_words.as_deref(), |node| node.any_words.as_deref());
        paths.extend(below.map(|node| (node, true)));
    }

    /// Returns whether the node is now of no use.
    fn remove(&mut self, pattern: &[&[u8]], target: Target) -> bool {
        match pattern {
            [] => drop(self.bound.remove(target)),
            [b"*", rest @ ..] => drop(self.one_word.take_if(|child| child.remove(rest, target))),
            [b"#", rest @ ..] => drop(self.any_words.take_if(|child| child.remove(rest, target))),
            [word, rest @ ..] => {
                if self.words.get_mut(*word).is_some_and(|child| child.remove(rest, target)) {
                    self.words.remove(*word);
                }
            }
        }
        self.bound.is_empty() && self.words.is_empty() && self.one_word.is_none() && self.any_words.is_none()
    }
}
