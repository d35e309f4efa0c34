//! A score from 0 to 1.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::InvalidValue;

/// A score from 0 to 1, never NaN.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, PartialOrd, Serialize, Deserialize, JsonSchema,
)]
#[serde(try_from = "f64")]
#[schemars(extend("minimum" = 0, "maximum" = 1))]
pub struct Confidence(f64);

impl Confidence {
    /// The nearest score in hundredths, which is all that a detector can claim. NaN gives 0.
    pub fn rounded(score: impl Into<f64>) -> Self {
        let score = score.into();
        Self(if score > 0.0 { (score.min(1.0) * 100.0).round() / 100.0 } else { 0.0 })
    }

    /// The score.
    pub const fn get(self) -> f64 {
        self.0
    }
}

impl TryFrom<f64> for Confidence {
    type Error = InvalidValue;

    fn try_from(score: f64) -> Result<Self, InvalidValue> {
        if (0.0..=1.0).contains(&score) {
            Ok(Self(score.abs())) // -0 has one spelling on the wire.
        } else {
            Err(InvalidValue::new(score, "a confidence from 0 to 1"))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scores_outside_the_range_are_refused_or_clamped() {
        for (bad, nearest) in [(f64::NAN, 0.0), (-0.01, 0.0), (1.01, 1.0), (f64::INFINITY, 1.0)] {
            assert!(Confidence::try_from(bad).is_err());
            assert_eq!(Confidence::rounded(bad).get(), nearest);
        }
        assert_eq!(Confidence::rounded(0.77_f32).get(), 0.77);
    }
}
