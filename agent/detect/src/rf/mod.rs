//! Finds drone links, and what could be taken for them, in raw IQ samples.
//!
//! [`Analyzer`] cuts the stream into blocks of a few milliseconds and takes each through four steps:
//!
//! | Step | Module | Keeps state |
//! |---|---|---|
//! | Spectrogram | `block` | no, so any thread may run it |
//! | Noise floor and bursts | `front` | yes |
//! | A close look at some bursts | `look` | no, so any thread may run it |
//! | Classes and emitters | `classifier`, `classes` | yes |
//!
//! Blocks are cut by sample count and the steps with state take them in order, so the events depend on
//! neither the number of threads nor the sizes of the reads.
//!
//! ```
//! use rooivalk_contracts::Timestamp;
//! use rooivalk_detect::rf::{Analyzer, Event, SampleFormat, Tuning};
//!
//! let tuning = Tuning::new(2437e6, 20e6)?;
//! let mut analyzer = Analyzer::new("roof".into(), SampleFormat::Cs8, tuning, Timestamp::EPOCH);
//! let mut found = Vec::new();
//! let mut sink = |event: Event| {
//!     if let Event::Finding(finding) = event {
//!         found.push(finding.observation);
//!     }
//! };
//! analyzer.push(&[0; 40_000], &mut sink);
//! analyzer.finish(&mut sink);
//! assert!(found.is_empty());
//! # Ok::<(), rooivalk_detect::rf::TuningError>(())
//! ```

mod analyzer;
mod band;
mod block;
mod buffer;
mod burst;
mod classes;
mod classifier;
mod crew;
mod emitters;
mod event;
mod excerpt;
mod format;
mod front;
mod grid;
mod history;
mod look;
mod train;

pub use analyzer::Analyzer;
pub use classes::class_names;
pub use crew::Helper;
pub use event::{BurstBox, Event, Finding, Spectrum};
pub use excerpt::{Cut, Excerpt};
pub use format::SampleFormat;
pub use grid::{Tuning, TuningError};
pub use num_complex::Complex32;
