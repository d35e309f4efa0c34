//! Working space for the loops that every sample runs through.

use std::ops::{Deref, DerefMut};

use aligned_vec::{AVec, CACHELINE_ALIGN};

use super::Complex32;

/// A `Vec` that starts on a cache line, so that no vector load straddles two. That saves a tenth of the time.
#[derive(Clone)]
pub(super) struct Buffer<T = Complex32>(AVec<T>);

impl<T: Clone> Buffer<T> {
    pub fn filled(value: T, len: usize) -> Self {
        std::iter::repeat_n(value, len).collect()
    }
}

impl<T> Default for Buffer<T> {
    fn default() -> Self {
        Self(AVec::new(CACHELINE_ALIGN))
    }
}

impl<T> FromIterator<T> for Buffer<T> {
    fn from_iter<I: IntoIterator<Item = T>>(values: I) -> Self {
        Self(AVec::from_iter(CACHELINE_ALIGN, values))
    }
}

impl<T> Deref for Buffer<T> {
    type Target = AVec<T>;

    fn deref(&self) -> &AVec<T> {
        &self.0
    }
}

impl<T> DerefMut for Buffer<T> {
    fn deref_mut(&mut self) -> &mut AVec<T> {
        &mut self.0
    }
}
