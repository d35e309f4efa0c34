//! The site: where it is, its zones, and what it expects in its sky.

mod area;
mod map_file;
mod plane;
mod rules;
mod settings;

pub use area::{Fence, Outline, Placement};
pub use map_file::MAX_GEOJSON_BYTES;
pub use plane::{Vector, bearing_deg, length, offset};
pub use rules::{RuleError, Rules};
pub use settings::{GateSettings, Privacy, Settings, SiteSettings, ZoneKind, ZoneSettings};
