//! What the name of an IQ file says about it.

use std::path::Path;

use crate::rf::SampleFormat;

/// The format that an extension, a SigMF datatype or `--format` stands for.
pub fn format_named(name: &str) -> Option<SampleFormat> {
    Some(match name.to_ascii_lowercase().as_str() {
        "cu8" | "data" | "complex16u" | "cu8_le" => SampleFormat::Cu8,
        "cs8" | "complex16s" | "ci8" | "ci8_le" | "sc8" => SampleFormat::Cs8,
        "cs16" | "sc16" | "ci16_le" | "complex32s" => SampleFormat::Cs16,
        "cf32" | "cfile" | "complex" | "fc32" | "cf32_le" => SampleFormat::Cf32,
        _ => return None,
    })
}

/// What is known of some IQ samples.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Description {
    /// How they are written.
    pub format: Option<SampleFormat>,
    /// Where the receiver was tuned.
    pub center_hz: Option<f64>,
    /// Samples a second.
    pub rate_hz: Option<f64>,
}

impl Description {
    /// Reads a path as `rtl_433` does: in `g001_433.92M_250k.cu8`, `M` marks the centre and `k`
    /// the rate. The file's name outranks its folders'. Gqrx's and URH's names are read too.
    pub fn of_path(path: &Path) -> Self {
        let format =
            path.extension().and_then(|extension| format_named(&extension.to_string_lossy()));
        let names =
            path.iter().rev().map(|name| Self::of_name(&name.to_string_lossy().to_lowercase()));
        names.fold(Self { format, ..Self::default() }, Self::or)
    }

    /// This, with what it lacks taken from `other`.
    pub fn or(self, other: Self) -> Self {
        Self {
            format: self.format.or(other.format),
            center_hz: self.center_hz.or(other.center_hz),
            rate_hz: self.rate_hz.or(other.rate_hz),
        }
    }

    fn of_name(name: &str) -> Self {
        if let ["gqrx", _, _, center, rate, "fc.raw"] = name.split('_').collect::<Vec<_>>()[..] {
            let (center_hz, rate_hz) = (center.parse().ok(), rate.parse().ok());
            return Self { format: Some(SampleFormat::Cf32), center_hz, rate_hz };
        }
        // URH writes `HackRF-20240131_080000-433_92MHz-2MSps-2MHz`, with `_` for the decimal point.
        let from_urh =
            name.split('-').any(|part| part.ends_with("sps")) && name.matches('-').count() >= 3;
        let name = if from_urh { name.replace(['_', ','], ".") } else { name.to_owned() };
        let mut found = Self::default();
        for word in name.split(|c: char| !c.is_ascii_alphanumeric() && c != '.') {
            let (number, rest) = word.split_at(word.find(char::is_alphabetic).unwrap_or(0));
            let (slot, scale) = match rest.split('.').next().unwrap_or_default() {
                "hz" => (&mut found.center_hz, 1.0),
                "khz" => (&mut found.center_hz, 1e3),
                "m" | "mhz" => (&mut found.center_hz, 1e6),
                "ghz" => (&mut found.center_hz, 1e9),
                "sps" => (&mut found.rate_hz, 1.0),
                "k" | "ksps" => (&mut found.rate_hz, 1e3),
                "msps" => (&mut found.rate_hz, 1e6),
                "gsps" => (&mut found.rate_hz, 1e9),
                _ => continue,
            };
            // Of two, the smaller is a distance, a bandwidth or a count, as in `100m_2437M`.
            if let Ok(number) = number.parse::<f64>() {
                *slot = Some((number * scale).round().max(slot.unwrap_or(0.0)));
            }
        }
        found
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rf::SampleFormat::*;

    #[test]
    fn names_give_format_centre_and_rate() {
        for (path, format, center_hz, rate_hz) in [
            ("g001_433.92M_250k.cu8", Some(Cu8), Some(433.92e6), Some(250e3)),
            ("X_5.8GHZ_20Msps.CS8", Some(Cs8), Some(5.8e9), Some(20e6)),
            ("915M/2400k/ert_912.6M.complex16s", Some(Cs8), Some(912.6e6), Some(2.4e6)),
            ("at_100m_2437M_20M.sc16", Some(Cs16), Some(2437e6), None),
            ("HDSDR_20240519_124411Z_88800kHz_RF.wav", None, Some(88.8e6), None),
            (
                "gqrx_20240519_124411_433920000_2000000_fc.raw",
                Some(Cf32),
                Some(433.92e6),
                Some(2e6),
            ),
            (
                "HackRF-20240131_080000-433_92MHz-2MSps-2MHz.complex",
                Some(Cf32),
                Some(433.92e6),
                Some(2e6),
            ),
            ("mavic3m_mk4k_é.bin", None, None, None),
        ] {
            assert_eq!(
                Description::of_path(Path::new(path)),
                Description { format, center_hz, rate_hz },
                "{path}"
            );
        }
    }
}
