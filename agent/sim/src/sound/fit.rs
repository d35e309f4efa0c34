//! Fits a [`Model`] by gradient descent, and measures how well scores rank.

use fastrand::Rng;
use rooivalk_detect::audio::{Model, Unit};

const EPOCHS: usize = 40;
const BATCH: usize = 64;
const FIRST_RATE: f32 = 0.05;
const MOMENTUM: f32 = 0.9;
const WEIGHT_DECAY: f32 = 0.002;

/// The features of one window, and whether it holds a drone.
pub(super) type Example<'a> = (&'a [f32], bool);

/// What to fit.
#[derive(Clone, Copy)]
pub(super) struct Shape {
    pub logarithmic: bool,
    /// Networks that are fitted apart and averaged, which steadies their answers on unfamiliar sound.
    pub members: u64,
    pub units_each: usize,
    /// The share of drone windows that is left out as the least drone-like. Labels belong to whole clips,
    /// so in some windows the drone is too far or masked, and those would teach that noise is a drone.
    pub inaudible_share: f32,
}

/// The same examples always give the same model. Both classes weigh the same, however many each has.
pub(super) fn fit(shape: Shape, examples: &[Example<'_>]) -> Model {
    if shape.inaudible_share > 0.0 {
        let shape_as_is = Shape { inaudible_share: 0.0, ..shape };
        let first = fit(Shape { members: 1, ..shape_as_is }, examples);
        let (mut drones, others): (Vec<Example<'_>>, Vec<_>) =
            examples.iter().partition(|(_, drone)| *drone);
        drones.sort_by_cached_key(|(features, _)| (first.score(features) * 1e3) as i32);
        let audible = &drones[(drones.len() as f32 * shape.inaudible_share) as usize..];
        return fit(shape_as_is, &[audible, &others].concat());
    }
    let mut model = Model { logarithmic: shape.logarithmic, ..Model::default() };
    let (width, count) =
        (examples.first().map_or(0, |(features, _)| features.len()), examples.len() as f32);
    for column in 0..width {
        let values: Vec<_> =
            examples.iter().map(|(features, _)| model.compress(features[column])).collect();
        let centre = values.iter().sum::<f32>() / count;
        model.centres.push(centre);
        model.spreads.push(
            (values.iter().map(|value| (value - centre).powi(2)).sum::<f32>() / count)
                .sqrt()
                .max(1e-3),
        );
    }
    let inputs: Vec<_> =
        examples.iter().map(|(features, drone)| (model.inputs(features), *drone)).collect();
    model.linear = Unit { weights: vec![0.0; width], bias: 0.0, gain: 1.0 };
    let share = 1.0 / shape.members as f32;
    for seed in 0..shape.members {
        let member = descend(&inputs, width, shape.units_each, Rng::with_seed(seed));
        add(&mut model.linear, &member.linear.weights, member.linear.bias, share);
        model
            .units
            .extend(member.units.into_iter().map(|unit| Unit { gain: unit.gain * share, ..unit }));
    }
    // Weight decay switches some units off.
    model.units.retain(|unit| unit.gain.abs() > 1e-3);
    model
}

fn descend(inputs: &[(Vec<f32>, bool)], width: usize, units: usize, mut random: Rng) -> Model {
    let blank = Unit { weights: vec![0.0; width], bias: 0.0, gain: 0.0 };
    let mut velocity =
        Model { linear: blank.clone(), units: vec![blank; units], ..Model::default() };
    let mut model = velocity.clone();
    model
        .units
        .iter_mut()
        .flat_map(parameters)
        .for_each(|weight| *weight = 0.8 * (random.f32() - 0.5));
    let drones = inputs.iter().filter(|(_, drone)| *drone).count() as f32 / inputs.len() as f32;
    let mut order: Vec<_> = inputs.iter().collect();
    for epoch in 0..EPOCHS {
        let rate = FIRST_RATE * (1.0 - epoch as f32 / EPOCHS as f32);
        random.shuffle(&mut order);
        for batch in order.chunks(BATCH) {
            for (input, drone) in batch {
                let chance = 1.0 / (1.0 + (-model.score_inputs(input)).exp());
                let class_weight = 0.5 / if *drone { drones } else { 1.0 - drones };
                let error = (chance - f32::from(*drone)) * class_weight / BATCH as f32;
                add(&mut velocity.linear, input, 1.0, error);
                for (unit, slope) in model.units.iter().zip(&mut velocity.units) {
                    let sum = unit.sum(input);
                    if sum > 0.0 {
                        slope.gain += error * sum;
                        add(slope, input, 1.0, error * unit.gain);
                    }
                }
            }
            for (weight, speed) in all_parameters(&mut model).zip(all_parameters(&mut velocity)) {
                *speed += WEIGHT_DECAY * *weight;
                *weight -= rate * *speed;
                *speed *= MOMENTUM;
            }
        }
    }
    model
}

fn add(unit: &mut Unit, weights: &[f32], bias: f32, times: f32) {
    unit.weights.iter_mut().zip(weights).for_each(|(sum, weight)| *sum += weight * times);
    unit.bias += bias * times;
}

fn parameters(unit: &mut Unit) -> impl Iterator<Item = &mut f32> {
    unit.weights.iter_mut().chain([&mut unit.bias, &mut unit.gain])
}

pub(super) fn all_parameters(model: &mut Model) -> impl Iterator<Item = &mut f32> {
    model.units.iter_mut().chain([&mut model.linear]).flat_map(parameters)
}

/// The chance that a drone outscores another sound, with ties as half: the area under the ROC curve.
pub(super) fn auc(scored: &[(f32, bool)]) -> f64 {
    let of = |class: bool| {
        scored.iter().filter(move |(_, drone)| *drone == class).map(|(score, _)| *score)
    };
    let halves = of(true).flat_map(|drone| {
        of(false).map(move |other| u32::from(drone > other) + u32::from(drone >= other))
    });
    halves.map(f64::from).sum::<f64>() / (2 * of(true).count() * of(false).count()) as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ties_count_half() {
        assert_eq!(auc(&[(1.0, true), (0.0, true), (0.0, false), (-1.0, false)]), 0.875);
    }

    #[test]
    fn only_hidden_units_learn_what_no_straight_line_divides() {
        let mut random = Rng::with_seed(6);
        let points: Vec<_> = (0..600).map(|_| [random.f32() - 0.5, random.f32() - 0.5]).collect();
        let examples: Vec<Example<'_>> =
            points.iter().map(|at| (&at[..], at[0] * at[1] > 0.0)).collect();
        let held_out = |units_each| {
            let model = fit(
                Shape { logarithmic: false, members: 2, units_each, inaudible_share: 0.0 },
                &examples[..400],
            );
            auc(&examples[400..]
                .iter()
                .map(|(at, drone)| (model.score(at), *drone))
                .collect::<Vec<_>>())
        };
        assert!(held_out(8) > 0.95 && held_out(0) < 0.65);
    }
}
