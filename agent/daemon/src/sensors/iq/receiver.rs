//! A live receiver: `rtl_tcp`, or a command that is started anew for each tuning.

use std::io::{self, Read, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rooivalk_detect::rf::Tuning;

use super::Settings;
use super::cycle::Reach;
use super::program::{DEFAULT_GAIN_DB, Program, RTL_SDR};
use crate::Fault;
use crate::sensors::{Monitor, Origin, Stream};

const DEFAULT_PORT: u16 = 1234;
/// Tuners, as the greeting numbers them.
const E4000: u8 = 1;
const FC0012: u8 = 2;
const FC0013: u8 = 3;
const FC2580: u8 = 4;
/// Nothing marks a retune in `rtl_tcp`'s stream. The server holds back one 256 KiB transfer and the
/// network some more, so this many bytes are thrown away, and all that arrives in this time.
const STALE: (u64, Duration) = (1 << 19, Duration::from_millis(250));

/// Every order that the agent gives `rtl_tcp`. None of them powers the antenna port.
#[derive(Clone, Copy)]
enum Order {
    Frequency = 0x01,
    Rate = 0x02,
    ManualGain = 0x03,
    Gain = 0x04,
    Correction = 0x05,
    DigitalAgc = 0x08,
}

pub(super) struct Receiver<'a> {
    program: Option<Program<'a>>,
    stream: Option<Stream>,
    monitor: Arc<Monitor>,
    /// What the server's tuner can reach, if it says.
    pub reach: Option<Reach>,
}

impl<'a> Receiver<'a> {
    pub fn open(
        settings: &'a Settings,
        rate_hz: f64,
        monitor: Arc<Monitor>,
    ) -> Result<Self, Fault> {
        let mut receiver = Self {
            program: settings.command.as_ref().map(Program::new),
            stream: None,
            monitor,
            reach: None,
        };
        let Some(address) = &settings.rtl_tcp else { return Ok(receiver) };
        let has_port =
            address.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
        let address = if has_port { address.clone() } else { format!("{address}:{DEFAULT_PORT}") };
        receiver.stream =
            Some(Stream::open(&Origin::Tcp(address.clone()), receiver.monitor.clone())?);
        let mut greeting = [0; 12];
        if receiver.fill(&mut greeting)? < greeting.len() || !greeting.starts_with(b"RTL0") {
            let fix = "check the port, and that no other program is connected: rtl_tcp serves one at a time";
            return Err(Fault::new(format!("{address} did not greet as rtl_tcp does"), fix));
        }
        receiver.reach = Some(match greeting[7] {
            E4000 => Reach { name: "its E4000 tuner", megahertz: 52.0..=2200.0 },
            FC0012 => Reach { name: "its FC0012 tuner", megahertz: 22.0..=948.0 },
            FC0013 => Reach { name: "its FC0013 tuner", megahertz: 22.0..=1100.0 },
            FC2580 => Reach { name: "its FC2580 tuner", megahertz: 438.0..=924.0 },
            _ => RTL_SDR.reach.clone(),
        });
        receiver.order(Order::Rate, rate_hz as u32)?;
        receiver.order(Order::ManualGain, 1)?;
        let gain = gain_step(greeting[7], settings.gain_db.unwrap_or(DEFAULT_GAIN_DB));
        receiver.order(Order::Gain, gain.cast_unsigned())?;
        receiver.order(Order::DigitalAgc, 0)?;
        if let Some(ppm) = settings.ppm {
            receiver.order(Order::Correction, i32::from(ppm).cast_unsigned())?;
        }
        Ok(receiver)
    }

    /// Tunes, so that the next byte read is of `tuning`. `scratch` holds whole samples.
    pub fn tune(&mut self, tuning: Tuning, scratch: &mut [u8]) -> Result<(), Fault> {
        if let Some(program) = &self.program {
            // The last run must let go of the device first.
            self.stream = None;
            let command = program.tuned(tuning.center_hz(), tuning.rate_hz());
            self.stream = Some(Stream::open(&Origin::Command(command), self.monitor.clone())?);
            return Ok(());
        }
        self.order(Order::Frequency, tuning.center_hz() as u32)?;
        let (ordered, mut thrown) = (Instant::now(), 0);
        while (thrown < STALE.0 || ordered.elapsed() < STALE.1)
            && self.fill(scratch)? == scratch.len()
        {
            thrown += scratch.len() as u64;
        }
        Ok(())
    }

    /// Fills `block` unless the stream ends first, and returns how far it got.
    pub fn fill(&mut self, block: &mut [u8]) -> Result<usize, Fault> {
        let Some(stream) = &mut self.stream else { return Ok(0) };
        let mut filled = 0;
        while filled < block.len() {
            match stream.read(&mut block[filled..]) {
                Ok(0) => break,
                Ok(count) => filled += count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(stream.fault(&error)),
            }
        }
        Ok(filled)
    }

    fn order(&mut self, order: Order, value: u32) -> Result<(), Fault> {
        let Some(stream) = &mut self.stream else { return Ok(()) };
        let [a, b, c, d] = value.to_be_bytes();
        stream
            .write_all(&[order as u8, a, b, c, d])
            .map_err(|error| Fault::io(format_args!("tune {}", stream.origin()), &error))
    }
}

/// The gain to order, in tenths of a dB. `rtl_tcp` does not round it, and these tuners take only their own steps.
fn gain_step(tuner: u8, gain_db: f64) -> i32 {
    let steps: &[i32] = match tuner {
        E4000 => &[-10, 15, 40, 65, 90, 115, 140, 165, 190, 215, 240, 290, 340, 420],
        FC0012 => &[-99, -40, 71, 179, 192],
        _ => &[],
    };
    let wanted = (gain_db * 10.0).round() as i32;
    steps.iter().copied().min_by_key(|step| step.abs_diff(wanted)).unwrap_or(wanted)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tuner_is_given_a_gain_that_it_takes() {
        let ordered = [(E4000, 30.0), (E4000, 50.0), (FC0012, 0.0), (5, 29.7)];
        assert_eq!(ordered.map(|(tuner, gain_db)| gain_step(tuner, gain_db)), [290, 420, -40, 297]);
    }
}
