//! Where observations come from. `classify` and the daemon run the same [`Source`]s.

macro_rules! kinds {
    ($($module:ident),*) => {
        $(pub mod $module;)*
        /// Every kind of sensor. A recording belongs to the first that recognises it.
        pub const KINDS: &[Kind] = &[$($module::KIND),*];
    };
}

kinds!(remote_id, iq, audio, sweep, lines);

mod command;
mod feed;
mod monitor;
mod status;
mod stream;
mod supervisor;

use std::fmt::Debug;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

pub use command::CommandLine;
pub use feed::{Feed, Report};
pub use monitor::{Capture, Monitor};
use rooivalk_detect::units::Hertz;
use schemars::{JsonSchema, Schema, SchemaGenerator};
pub use status::{EmitterBox, SensorState, SensorStatus, SpectrumRow};
pub use stream::{Origin, Stream};
pub use supervisor::{play_once, supervise};

use crate::Fault;
use crate::config::{Check, Section};

/// A configured sensor, or a recording.
pub trait Source: Debug + Send + Sync {
    /// Reads until the input ends, fails, or the feed is stopping. It has a thread of its own, and a
    /// live source is run again, with back-off, whenever this returns.
    fn run(&self, feed: &mut Feed<'_>) -> Result<(), Fault>;

    /// The file, if this is a recording: it is then replayed once, on its own timeline.
    fn recording(&self) -> Option<&Path>;

    /// Whether the recording says when it was made. Those that do are fused with each other by time.
    fn is_dated(&self) -> bool {
        false
    }

    /// How long a live source may go without [`Monitor::heard`] before it is deaf and is restarted.
    /// `None` suits one that speaks only when something happens. The config can overrule this.
    fn deaf_after(&self) -> Option<Duration>;
}

/// A file given to `classify`, with what the command line says about it.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Recording {
    /// As typed; `-` is standard input. Read it through [`Feed::open`], which starts from the first byte.
    pub path: PathBuf,
    /// Its first bytes: at least 64 unless it is shorter, and at most 4096.
    pub head: Vec<u8>,
    /// `--center`.
    pub center: Option<Hertz>,
    /// `--rate`.
    pub rate: Option<Hertz>,
    /// `--format`, or the prefix of a name such as `cu8:capture.bin`, in lower case.
    pub format: Option<String>,
    /// `--plot`: where to draw the waterfall.
    pub plot: Option<PathBuf>,
}

/// A value of `kind` in the config.
pub struct Kind {
    /// The value.
    pub name: &'static str,
    /// The source for a recording of this kind, or `None` if it is of another.
    pub replay: fn(&Recording) -> Option<Arc<dyn Source>>,
    pub(crate) read: fn(&mut Check<'_>) -> Option<Arc<dyn Source>>,
    /// The keys that this kind adds to `[[sensor]]`.
    pub schema: fn(&mut SchemaGenerator) -> Schema,
}

impl Kind {
    /// A kind whose keys are the fields of `S`, beside `name`, `kind` and `deaf_after`.
    pub const fn new<S: Source + Section + JsonSchema + 'static>(
        name: &'static str,
        replay: fn(&Recording) -> Option<Arc<dyn Source>>,
    ) -> Self {
        Self {
            name,
            replay,
            read: |check| Some(Arc::new(check.read::<S>()?)),
            schema: S::json_schema,
        }
    }
}
