//! The classes, one to a file. To add one, write its file and name it in the list below.

use super::burst::Burst;
use super::history::History;

macro_rules! classes {
    ($($module:ident,)*) => {
        $(mod $module;)*
        static CLASSES: &[Class] = &[$($module::CLASS),*];
    };
}

// The first class that fits takes the burst, so the more exacting come first.
classes! {
    dji_droneid,
    ocusync_uplink,
    ocusync_video,
    analog_video,
    expresslrs,
    crossfire,
    frsky,
    flysky,
    spektrum,
    sik,
    lte,
    microwave_oven,
    lorawan,
    zigbee,
    bluetooth,
    ble,
    wifi,
    gain_step,
    carrier,
    ism_sensor,
    unknown,
}

/// What a class means for the site.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Drone,
    /// Ordinary traffic.
    Traffic,
    /// Ordinary, and fills its band with scraps that mean nothing by themselves.
    Occupant,
    Unexplained,
}

pub(super) struct Class {
    pub name: &'static str,
    pub role: Role,
    /// Who makes every aircraft that uses the link.
    pub maker: Option<&'static str>,
    /// Judges the newest burst in the light of those before it.
    test: fn(&Burst, &History) -> Option<Verdict>,
}

impl Class {
    const fn new(
        name: &'static str,
        role: Role,
        test: fn(&Burst, &History) -> Option<Verdict>,
    ) -> Self {
        Self { name, role, maker: None, test }
    }

    const fn made_by(self, maker: &'static str) -> Self {
        Self { maker: Some(maker), ..self }
    }
}

/// A class's case for a burst.
#[derive(Debug, Clone)]
pub(super) struct Verdict {
    pub confidence: f32,
    pub hopping: bool,
    /// Measurements that span several bursts. Each name ends in its unit.
    pub features: heapless::Vec<(&'static str, f64), 4>,
}

impl Verdict {
    pub fn new(confidence: f32) -> Self {
        Self { confidence, hopping: false, features: heapless::Vec::new() }
    }

    pub fn hopping(self) -> Self {
        Self { hopping: true, ..self }
    }

    pub fn with(mut self, name: &'static str, value: f64) -> Self {
        self.features.push((name, value)).ok();
        self
    }
}

pub(super) fn classify(burst: &Burst, history: &History) -> Option<(&'static Class, Verdict)> {
    CLASSES.iter().find_map(|class| Some((class, (class.test)(burst, history)?)))
}

/// The name of every class, and whether it is a drone link.
pub fn class_names() -> impl Iterator<Item = (&'static str, bool)> {
    CLASSES.iter().map(|class| (class.name, class.role == Role::Drone))
}
