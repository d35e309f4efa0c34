//! Every signal that a scene can hold.

use super::links::Elrs::{Flrc, Fsk, Lora};
use super::networks::Wifi::{Ax, Dsss, Ofdm};
use super::plan::Plan;
use super::{devices, dji, links, networks};

/// One way in which one class of transmitter works.
#[derive(Debug)]
pub struct Mode {
    /// Its class, then a slash and the mode if the class has several.
    pub name: &'static str,
    /// Whether it is a drone's link.
    pub drone: bool,
    /// Where a receiver may be tuned to hear it, in MHz.
    pub(super) bands: Bands,
    pub(super) draw: fn(&mut Plan),
}

type Bands = &'static [(f64, f64)];

impl Mode {
    /// The mode called `name`.
    pub fn named(name: &str) -> Option<&'static Self> {
        MODES.iter().find(|mode| mode.name == name)
    }

    /// Its class, such as `expresslrs`.
    pub fn class(&self) -> &'static str {
        self.name.split_once('/').map_or(self.name, |(class, _)| class)
    }

    /// Whether it is found round `hertz`.
    pub fn lives_at(&self, hertz: f64) -> bool {
        self.bands.iter().any(|(low, high)| (low - 3.0..=high + 3.0).contains(&(hertz / 1e6)))
    }
}

const B433: (f64, f64) = (433.5, 434.4);
const B868: (f64, f64) = (864.0, 869.5);
const B915: (f64, f64) = (904.0, 926.0);
const B2400: (f64, f64) = (2408.0, 2474.0);
const B5800: (f64, f64) = (5735.0, 5835.0);
const ISM: Bands = &[B2400];
const SUB_GHZ: Bands = &[B868, B915];
const DUAL: Bands = &[B2400, B5800];
const WIFI: Bands = &[B2400, (5180.0, 5320.0), B5800];
const VIDEO: Bands = &[(5645.0, 5945.0), (1200.0, 1300.0), B2400];
const FDD: Bands = &[(796.0, 816.0), (935.0, 955.0), (1815.0, 1870.0), (2630.0, 2680.0)];
const TDD: Bands = &[(2310.0, 2385.0), (2510.0, 2610.0)];
const ANY: Bands = &[B433, B868, B915, (1200.0, 1300.0), B2400, (5645.0, 5945.0)];

const fn drone(name: &'static str, bands: Bands, draw: fn(&mut Plan)) -> Mode {
    Mode { name, drone: true, bands, draw }
}

const fn other(name: &'static str, bands: Bands, draw: fn(&mut Plan)) -> Mode {
    Mode { name, drone: false, bands, draw }
}

/// Every mode, drones first.
#[rustfmt::skip]
pub static MODES: &[Mode] = &[
    drone("dji_droneid/9-symbols", DUAL, |p| dji::droneid(p, 9)),
    drone("dji_droneid/8-symbols", DUAL, |p| dji::droneid(p, 8)),
    drone("ocusync_video/10mhz", DUAL, |p| dji::video(p, 600)),
    drone("ocusync_video/20mhz", DUAL, |p| dji::video(p, 1200)),
    drone("ocusync_video/40mhz", DUAL, |p| dji::video(p, 2400)),
    drone("ocusync_uplink/1.4mhz", DUAL, |p| dji::uplink(p, 72)),
    drone("ocusync_uplink/3mhz", DUAL, |p| dji::uplink(p, 180)),
    drone("expresslrs/2400-flrc-1000hz", ISM, |p| links::expresslrs(p, Flrc, 1.0, 0.389, 2)),
    drone("expresslrs/2400-flrc-500hz", ISM, |p| links::expresslrs(p, Flrc, 2.0, 0.389, 2)),
    drone("expresslrs/2400-500hz", ISM, |p| links::expresslrs(p, Lora(5), 2.0, 1.507, 4)),
    drone("expresslrs/2400-333hz", ISM, |p| links::expresslrs(p, Lora(5), 3.003, 2.374, 4)),
    drone("expresslrs/2400-250hz", ISM, |p| links::expresslrs(p, Lora(6), 4.0, 3.3, 4)),
    drone("expresslrs/2400-150hz", ISM, |p| links::expresslrs(p, Lora(7), 6.666, 5.871, 4)),
    drone("expresslrs/2400-100hz", ISM, |p| links::expresslrs(p, Lora(7), 10.0, 7.605, 4)),
    drone("expresslrs/2400-50hz", ISM, |p| links::expresslrs(p, Lora(8), 20.0, 10.798, 2)),
    drone("expresslrs/900-fsk-1000hz", SUB_GHZ, |p| links::expresslrs(p, Fsk, 1.0, 0.658, 2)),
    drone("expresslrs/900-250hz", SUB_GHZ, |p| links::expresslrs(p, Lora(5), 4.0, 3.216, 4)),
    drone("expresslrs/900-200hz", SUB_GHZ, |p| links::expresslrs(p, Lora(6), 5.0, 4.38, 4)),
    drone("expresslrs/900-200hz-repeat", SUB_GHZ, |p| links::expresslrs(p, Lora(6), 5.0, 4.38, 2)),
    drone("expresslrs/900-100hz-full", SUB_GHZ, |p| links::expresslrs(p, Lora(6), 10.0, 6.69, 4)),
    drone("expresslrs/900-100hz", SUB_GHZ, |p| links::expresslrs(p, Lora(7), 10.0, 8.77, 4)),
    drone("expresslrs/900-50hz", SUB_GHZ, |p| links::expresslrs(p, Lora(8), 20.0, 18.56, 4)),
    drone("expresslrs/900-25hz", SUB_GHZ, |p| links::expresslrs(p, Lora(9), 40.0, 29.95, 2)),
    drone("crossfire/150hz", &[(861.0, 872.0), (903.0, 914.0)], |p| links::crossfire(p, false)),
    drone("crossfire/50hz", &[(861.0, 872.0), (903.0, 914.0)], |p| links::crossfire(p, true)),
    drone("frsky/d8", ISM, links::frsky_d8),
    drone("frsky/d16", ISM, links::frsky_d16),
    drone("flysky/afhds", ISM, |p| links::flysky(p, 1.51, 0.42, 0.58)),
    drone("flysky/afhds2a", ISM, |p| links::flysky(p, 3.85, 0.7, 1.4)),
    drone("spektrum/dsm2-11ms", ISM, |p| links::spektrum(p, 2, 11.0)),
    drone("spektrum/dsm2-22ms", ISM, |p| links::spektrum(p, 2, 22.0)),
    drone("spektrum/dsmx-11ms", ISM, |p| links::spektrum(p, 23, 11.0)),
    drone("spektrum/dsmx-22ms", ISM, |p| links::spektrum(p, 23, 22.0)),
    drone("sik", &[B433, (868.5, 869.5), (916.0, 927.0)], links::sik),
    drone("analog_video/pal", VIDEO, |p| links::analog_video(p, 15_625.0, 4_433_619.0)),
    drone("analog_video/ntsc", VIDEO, |p| links::analog_video(p, 15_734.264, 3_579_545.0)),
    other("wifi/light", WIFI, |p| networks::wifi(p, Ofdm(20), (0.01, 0.15), false)),
    other("wifi/busy", WIFI, |p| networks::wifi(p, Ofdm(20), (0.3, 0.8), false)),
    other("wifi/video", WIFI, |p| networks::wifi(p, Ofdm(20), (0.2, 0.7), true)),
    other("wifi/5mhz", DUAL, |p| networks::wifi(p, Ofdm(5), (0.2, 0.7), true)),
    other("wifi/10mhz", DUAL, |p| networks::wifi(p, Ofdm(10), (0.2, 0.7), true)),
    other("wifi/40mhz", WIFI, |p| networks::wifi(p, Ofdm(40), (0.05, 0.5), false)),
    other("wifi/11ax", WIFI, |p| networks::wifi(p, Ax, (0.05, 0.5), false)),
    other("wifi/11b", ISM, |p| networks::wifi(p, Dsss, (0.02, 0.5), false)),
    other("ble/adverts", ISM, networks::ble_adverts),
    other("ble/1m", ISM, |p| networks::ble_connection(p, 1e6)),
    other("ble/2m", ISM, |p| networks::ble_connection(p, 2e6)),
    other("bluetooth/data", ISM, |p| networks::bluetooth(p, false)),
    other("bluetooth/voice", ISM, |p| networks::bluetooth(p, true)),
    other("zigbee", ISM, networks::zigbee),
    other("lte/fdd-10mhz", FDD, |p| networks::lte(p, 50, false)),
    other("lte/fdd-20mhz", FDD, |p| networks::lte(p, 100, false)),
    other("lte/tdd-10mhz", TDD, |p| networks::lte(p, 50, true)),
    other("lte/tdd-20mhz", TDD, |p| networks::lte(p, 100, true)),
    other("toy_remote", ISM, devices::toy_remote),
    other("lorawan/125khz", &[(867.0, 868.6), (903.0, 914.0)], |p| devices::lorawan(p, 125e3)),
    other("lorawan/250khz", &[(867.0, 868.6)], |p| devices::lorawan(p, 250e3)),
    other("lorawan/500khz", &[B915], |p| devices::lorawan(p, 500e3)),
    other("microwave_oven/50hz", &[(2440.0, 2465.0)], |p| devices::microwave_oven(p, 50.0)),
    other("microwave_oven/60hz", &[(2440.0, 2465.0)], |p| devices::microwave_oven(p, 60.0)),
    other("ism_sensor/ook", &[B433, (868.0, 869.5)], |p| devices::sensors(p, true)),
    other("ism_sensor/fsk", &[B433, (868.0, 869.5), (914.5, 915.5)], |p| devices::sensors(p, false)),
    other("ism_sensor/meters", &[(910.0, 921.0)], devices::meters),
    other("carrier/steady", ANY, devices::carrier),
    other("carrier/swept", DUAL, devices::swept_tone),
    other("unknown/noise-block", ANY, |p| devices::noise(p, 0.1)),
    other("interference", &[(1575.0, 1576.0), B915, B2400], |p| devices::noise(p, 1.2)),
];
