//! Answers a tool's request for more of an emitter, with what is on its frequency now.

use rooivalk_detect::rf::{Complex32, SampleFormat, Tuning};
use rooivalk_detect::spectrum::{burst_png, sigmf};

use crate::sensors::{Capture, Monitor};

/// 13 ms of a HackRF, or 109 ms of an RTL-SDR.
const SAMPLES: usize = 1 << 18;

pub(super) struct Recorder {
    format: SampleFormat,
    /// The request in hand, and the bytes for it so far.
    taking: Option<(Capture, Vec<u8>)>,
}

impl Recorder {
    pub fn new(format: SampleFormat) -> Self {
        Self { format, taking: None }
    }

    /// The next bytes do not follow on from the last.
    pub fn restart(&mut self) {
        self.taking.iter_mut().for_each(|(_, bytes)| bytes.clear());
    }

    /// Takes a live receiver's next bytes. A request for what is out of view gets no evidence.
    pub fn push(&mut self, block: &[u8], tuning: Tuning, monitor: &Monitor) {
        let next = || Some((monitor.next_capture()?, Vec::new()));
        let Some((capture, mut bytes)) = self.taking.take().or_else(next) else { return };
        let band = capture.emitter.as_ref().filter(|emitter| !emitter.hopping);
        let (offset_hz, width_hz) = band.map_or((0.0, tuning.rate_hz()), |emitter| {
            (emitter.center_hz - tuning.center_hz(), 1.25 * emitter.bandwidth_hz)
        });
        let wanted_hz =
            capture.emitter.as_ref().map_or(tuning.center_hz(), |emitter| emitter.center_hz);
        if (wanted_hz - tuning.center_hz()).abs() > tuning.rate_hz() / 2.0 {
            return;
        }
        bytes.extend_from_slice(block);
        if bytes.len() < SAMPLES * self.format.bytes_per_sample() {
            self.taking = Some((capture, bytes));
            return;
        }
        let mut samples = vec![Complex32::ZERO; SAMPLES];
        self.format.decode(&bytes, &mut samples);
        let (samples, offset_hz) = sigmf::narrowed(samples, tuning.rate_hz(), offset_hz, width_hz);
        let rate_hz = tuning.rate_hz() * samples.len() as f64 / SAMPLES as f64;
        let now = crate::clock::wall();
        let iq = sigmf::cut(
            monitor.name(),
            "capture",
            now,
            tuning.center_hz() + offset_hz,
            rate_hz,
            &samples,
        );
        let _ = capture.reply.send(burst_png(&samples).into_iter().chain(iq).collect());
    }
}

#[cfg(test)]
mod tests {
    use rooivalk_detect::{Emitter, Sensitivity};

    use super::*;

    #[test]
    fn an_emitter_in_view_is_cut_out_and_one_out_of_view_is_not() {
        let monitor = Monitor::new("roof".into(), None, None).unwrap();
        let [mut far, mut near] = [868e6, 915.6e6].map(|center_hz| {
            monitor.request_capture(Some(Emitter {
                center_hz,
                bandwidth_hz: 50e3,
                ..Emitter::default()
            }))
        });
        let (mut recorder, tone) =
            (Recorder::new(SampleFormat::Cs8), [50, 0, 0, 50, 206, 0, 0, 206].repeat(30_000));
        (0..4).for_each(|_| recorder.push(&tone, Tuning::new(915e6, 2.4e6).unwrap(), &monitor));
        assert!(far.try_recv().is_err());
        let files = near.try_recv().unwrap();
        assert_eq!(
            [files[0].sensitivity, files[1].sensitivity],
            [Sensitivity::Shareable, Sensitivity::RawIq]
        );
        assert!(files[1].bytes.len() < 20_000);
    }
}
