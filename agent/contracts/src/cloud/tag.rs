//! Ids on the wire have no length limit, so state that is stored keeps their digests.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// Stands for an id in comparisons.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Tag(u64);

impl Tag {
    pub fn of(id: &str) -> Self {
        let mut start = [0; 8];
        start.copy_from_slice(&Sha256::digest(id.trim())[..8]);
        Self(u64::from_be_bytes(start))
    }
}

/// The last `N` items that were added.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Recent<T, const N: usize>(pub VecDeque<T>);

impl<T, const N: usize> Default for Recent<T, N> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<T, const N: usize> Recent<T, N> {
    /// Adds `item`, and returns the oldest if that had to make room.
    pub fn push(&mut self, item: T) -> Option<T> {
        self.0.push_back(item);
        if self.0.len() > N { self.0.pop_front() } else { None }
    }
}
