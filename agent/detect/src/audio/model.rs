//! A small network from features to the log-odds of a drone. `rooivalk-sim sound train` writes its weights.

use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

/// A linear term and one layer of rectified units. With no units it is logistic regression.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Model {
    /// Whether each feature is first made `ln(1 + x)`, as suits sizes that are never negative.
    pub logarithmic: bool,
    /// Each input's mean in training.
    pub centres: Vec<f32>,
    /// Each input's standard deviation in training.
    pub spreads: Vec<f32>,
    /// The linear term, whose `gain` is 1.
    pub linear: Unit,
    /// The hidden layer.
    pub units: Vec<Unit>,
}

/// A weighted sum of the inputs.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Unit {
    /// One for each input.
    pub weights: Vec<f32>,
    /// Added to the sum.
    pub bias: f32,
    /// What the sum counts for in the score.
    pub gain: f32,
}

impl Unit {
    /// The sum, before its gain.
    pub fn sum(&self, inputs: &[f32]) -> f32 {
        self.bias
            + self.weights.iter().zip(inputs).map(|(weight, input)| weight * input).sum::<f32>()
    }
}

impl Model {
    /// The model in the binary.
    pub fn shipped() -> &'static Self {
        // A test holds that it parses.
        static SHIPPED: LazyLock<Model> =
            LazyLock::new(|| serde_json::from_str(include_str!("model.json")).unwrap_or_default());
        &SHIPPED
    }

    /// The log-odds of a drone.
    pub fn score(&self, features: &[f32]) -> f32 {
        self.score_inputs(&self.inputs(features))
    }

    /// The features in standard deviations. Nothing was learnt beyond three, so they stop there.
    pub fn inputs(&self, features: &[f32]) -> Vec<f32> {
        let scaled = features.iter().zip(&self.centres).zip(&self.spreads);
        scaled
            .map(|((feature, centre), spread)| {
                ((self.compress(*feature) - centre) / spread).clamp(-3.0, 3.0)
            })
            .collect()
    }

    /// A feature before it is centred.
    pub fn compress(&self, feature: f32) -> f32 {
        if self.logarithmic { feature.ln_1p() } else { feature }
    }

    /// The log-odds of a drone, from [`Self::inputs`].
    pub fn score_inputs(&self, inputs: &[f32]) -> f32 {
        self.linear.sum(inputs)
            + self.units.iter().map(|unit| unit.gain * unit.sum(inputs).max(0.0)).sum::<f32>()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::audio::FEATURE_NAMES;

    #[test]
    fn the_shipped_model_has_a_weight_for_each_feature() {
        let model = Model::shipped();
        let rows = model.units.iter().chain([&model.linear]).map(|unit| &unit.weights);
        assert!(
            rows.chain([&model.centres, &model.spreads])
                .all(|row| row.len() == FEATURE_NAMES.len())
        );
    }
}
