//! Sizes, times, frequencies and lengths as people type them: `"2 GB"`, `"30s"`, `"2437 MHz"`.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::InvalidValue;

/// Spellings of a unit with its size in base units. The first spelling is the one that is printed.
type Units = &'static [(&'static [&'static str], f64)];

fn parse(text: &str, units: Units) -> Option<f64> {
    let unit_len =
        text.trim_end().bytes().rev().take_while(|b| b.is_ascii_alphabetic() || *b == b'/').count();
    let (number, unit) = text.trim_end().split_at(text.trim_end().len() - unit_len);
    let (_, scale) =
        units.iter().find(|(names, _)| names.iter().any(|name| name.eq_ignore_ascii_case(unit)))?;
    let value = number.trim().parse::<f64>().ok()? * scale;
    (0.0..1e15).contains(&value).then_some(value)
}

fn print(value: f64, units: Units, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    let fitting = units.iter().take_while(|(_, scale)| *scale <= value).last().or(units.first());
    let (name, scale) = fitting.map_or(("", 1.0), |(names, scale)| (names[0], *scale));
    let digits = 10f64.powi(f.precision().unwrap_or(6).min(9) as i32);
    write!(f, "{} {name}", (value / scale * digits).round() / digits)
}

macro_rules! quantity {
    ($(#[$meta:meta])* $name:ident($inner:ty), $expected:literal, $printed:expr, $also_read:expr, $from:expr, $to:expr) => {
        $(#[$meta])*
        #[derive(Debug, Clone, Copy, Default, PartialEq, PartialOrd)]
        pub struct $name(pub $inner);

        impl FromStr for $name {
            type Err = InvalidValue;

            fn from_str(text: &str) -> Result<Self, InvalidValue> {
                let value = parse(text, $printed).or_else(|| parse(text, $also_read));
                value.map($from).map(Self).ok_or_else(|| InvalidValue::new(text, $expected))
            }
        }

        /// The format's precision sets the most decimals shown.
        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                print($to(self.0), $printed, f)
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                #[derive(Deserialize)]
                #[serde(untagged, expecting = $expected)]
                enum Typed {
                    Number(f64),
                    Text(String),
                }
                match Typed::deserialize(deserializer)? {
                    Typed::Number(number) => number.to_string().parse(),
                    Typed::Text(text) => text.parse(),
                }
                .map_err(serde::de::Error::custom)
            }
        }

        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!({"type": ["string", "number"]})
            }
        }
    };
}

quantity!(
    /// A number of bytes.
    Size(u64),
    "a size such as \"256 MiB\" or \"2 GB\"",
    &[
        (&["B", "", "bytes"], 1.0),
        (&["KiB"], 1024.0),
        (&["MiB"], 1_048_576.0),
        (&["GiB"], 1_073_741_824.0)
    ],
    &[
        (&["kB", "k"], 1e3),
        (&["MB", "M"], 1e6),
        (&["GB", "G"], 1e9),
        (&["TB"], 1e12),
        (&["TiB"], 1_099_511_627_776.0)
    ],
    |bytes: f64| bytes.round() as u64,
    |bytes: u64| bytes as f64
);

quantity!(
    /// A length of time. A bare number is refused, as it could be in any unit.
    Span(Duration),
    "a time with its unit, such as \"30s\", \"5 min\" or \"2h\"",
    &[
        (&["ms"], 1e-3),
        (&["s", "sec", "secs", "second", "seconds"], 1.0),
        (&["min", "m", "mins", "minute", "minutes"], 60.0),
        (&["h", "hr", "hrs", "hour", "hours"], 3600.0),
        (&["d", "day", "days"], 86_400.0),
    ],
    &[],
    |seconds: f64| Duration::from_secs_f64(seconds.min(1e9)),
    |span: Duration| span.as_secs_f64()
);

quantity!(
    /// A frequency or a sample rate, in hertz.
    Hertz(f64),
    "a frequency or rate such as \"2437 MHz\" or \"2.4 MS/s\"",
    &[(&["Hz", ""], 1.0), (&["kHz", "k"], 1e3), (&["MHz", "M"], 1e6)],
    &[
        (&["GHz", "G"], 1e9),
        (&["S/s", "sps"], 1.0),
        (&["kS/s", "ksps"], 1e3),
        (&["MS/s", "Msps"], 1e6)
    ],
    |hertz: f64| (hertz * 1e3).round() / 1e3,
    std::convert::identity
);

quantity!(
    /// A length, in metres.
    Metres(f64),
    "a length such as \"150 m\", \"1.2 km\" or \"400 ft\"",
    &[(&["m", "", "metres", "meters"], 1.0), (&["km"], 1e3)],
    &[(&["ft", "feet"], 0.3048)],
    std::convert::identity,
    std::convert::identity
);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_read_as_people_type_them() {
        assert_eq!("2 GB".parse(), Ok(Size(2_000_000_000)));
        assert_eq!("256mib".parse(), Ok(Size(256 << 20)));
        assert_eq!(" 1.5 Min ".parse(), Ok(Span(Duration::from_secs(90))));
        assert_eq!("2.4575GHz".parse(), Ok(Hertz(2_457_500_000.0)));
        assert_eq!("20e6".parse(), Ok(Hertz(20e6)));
        assert_eq!("2.4 MS/s".parse(), Ok(Hertz(2.4e6)));
        assert_eq!("1.2 km".parse(), Ok(Metres(1200.0)));
    }

    #[test]
    fn what_could_mean_two_things_is_refused() {
        for bad in ["30", "1,5 s", "-1 s", "NaN s", "inf", "s", "", "5 é"] {
            assert!(bad.parse::<Span>().is_err(), "{bad}");
        }
    }

    #[test]
    fn quantities_print_in_the_largest_unit_that_fits() {
        assert_eq!(Size(256 << 20).to_string(), "256 MiB");
        assert_eq!(format!("{:.1}", Hertz(2_459_512_345.0)), "2459.5 MHz");
        assert_eq!(Span(Duration::from_secs(30)).to_string(), "30 s");
    }
}
