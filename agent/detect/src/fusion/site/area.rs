//! One connected piece of a zone, and where an aircraft stands towards all of them.

use std::ops::RangeInclusive;
use std::sync::Arc;

use geo::line_intersection::{LineIntersection, line_intersection};
use geo::{Closest, ClosestPoint, Line, LinesIter, Point, Polygon};
use rooivalk_contracts::{Name, Position};
use serde::Serialize;

use super::plane::{Plane, Vector, length};
use super::settings::ZoneKind;

/// A course that reaches no fence within this many seconds is not heading for one.
const HORIZON_S: f64 = 600.0;

#[derive(Debug)]
pub struct Area {
    pub zone: Name,
    /// What summaries call it: its feature's name, or else its zone's.
    pub title: Arc<str>,
    pub kind: ZoneKind,
    pub heights_m: RangeInclusive<f64>,
    pub plane: Plane,
    pub shape: Shape,
}

/// A shape on its area's plane.
#[derive(Debug)]
pub enum Shape {
    Circle { radius_m: f64 },
    Polygon(Polygon),
}

impl Area {
    /// How far outside its edge `position` lies: 0 if inside.
    pub fn distance_m(&self, position: Position) -> f64 {
        let point = self.plane.project(position);
        match &self.shape {
            Shape::Circle { radius_m } => (length(point) - radius_m).max(0.0),
            Shape::Polygon(polygon) => match polygon.closest_point(&Point(point)) {
                Closest::SinglePoint(nearest) => length(nearest.0 - point),
                Closest::Intersection(_) | Closest::Indeterminate => 0.0,
            },
        }
    }

    /// An unknown height counts as within, so that leaving it out hides nothing.
    pub fn spans(&self, height_m: Option<f32>) -> bool {
        height_m.is_none_or(|height| self.heights_m.contains(&height.into()))
    }

    /// When a straight course from outside first meets the edge.
    fn seconds_to_reach(&self, position: Position, velocity: Vector) -> Option<f64> {
        let (point, speed) = (self.plane.project(position), length(velocity));
        let metres = match &self.shape {
            Shape::Circle { radius_m } => {
                let along = -(point.x * velocity.x + point.y * velocity.y) / speed;
                let half_chord = (radius_m.powi(2) - length(point).powi(2) + along.powi(2)).sqrt();
                along - half_chord
            }
            Shape::Polygon(polygon) => {
                let course = Line::new(point, point + velocity * HORIZON_S);
                let meetings =
                    polygon.lines_iter().filter_map(|edge| line_intersection(course, edge));
                let distances = meetings.map(|meeting| match meeting {
                    LineIntersection::SinglePoint { intersection, .. } => {
                        length(intersection - point)
                    }
                    LineIntersection::Collinear { intersection } => {
                        length(intersection.start - point)
                    }
                });
                distances.min_by(f64::total_cmp)?
            }
        };
        // A course that misses a circle gives NaN, which no range holds.
        Some(metres / speed).filter(|seconds| (0.0..=HORIZON_S).contains(seconds))
    }

    pub fn outline(&self) -> Outline {
        let positions = |points: &mut dyn Iterator<Item = Vector>| -> Vec<Position> {
            points.filter_map(|point| self.plane.position(point)).collect()
        };
        let rings = match &self.shape {
            Shape::Circle { radius_m } => {
                let angles = (0..=72).map(|step| f64::from(step * 5).to_radians());
                vec![positions(&mut angles.map(|a| Vector { x: a.cos(), y: a.sin() } * *radius_m))]
            }
            Shape::Polygon(polygon) => std::iter::once(polygon.exterior())
                .chain(polygon.interiors())
                .map(|ring| positions(&mut ring.coords().copied()))
                .collect(),
        };
        Outline {
            name: self.title.clone(),
            kind: self.kind,
            floor_m: Some(*self.heights_m.start()).filter(|floor| floor.is_finite()),
            ceiling_m: Some(*self.heights_m.end()).filter(|ceiling| ceiling.is_finite()),
            rings,
        }
    }
}

/// A piece of a zone, for drawing.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Outline {
    /// What summaries call it.
    pub name: Arc<str>,
    /// What a drone inside it means.
    pub kind: ZoneKind,
    /// The height where it starts.
    pub floor_m: Option<f64>,
    /// The height where it ends.
    pub ceiling_m: Option<f64>,
    /// Its closed outer ring, then its holes.
    pub rings: Vec<Vec<Position>>,
}

/// Where an aircraft stands towards the site's zones.
#[derive(Debug, Clone, Default)]
pub struct Placement {
    /// The gravest zone that holds it.
    pub inside: Option<(ZoneKind, Arc<str>)>,
    /// The fence that it will reach first, or else the nearest.
    pub fence: Option<Fence>,
    /// How far the nearest fence is.
    pub nearest_fence_m: Option<f64>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Fence {
    pub zone: Arc<str>,
    /// Over the ground, so 0 for an aircraft above the ceiling or below the floor.
    pub distance_m: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_s: Option<f64>,
}

impl Placement {
    pub fn among(
        areas: &[Area],
        position: Position,
        height_m: Option<f32>,
        velocity: Option<Vector>,
    ) -> Self {
        let mut placement = Self::default();
        for area in areas.iter().filter(|area| area.kind != ZoneKind::Flight) {
            let (distance_m, spanned) = (area.distance_m(position), area.spans(height_m));
            if distance_m == 0.0 && spanned {
                if placement.inside.as_ref().is_none_or(|(kind, _)| *kind < area.kind) {
                    placement.inside = Some((area.kind, area.title.clone()));
                }
            } else if area.kind == ZoneKind::Protected {
                let velocity = velocity.filter(|velocity| spanned && length(*velocity) >= 1.0);
                let time_s =
                    velocity.and_then(|velocity| area.seconds_to_reach(position, velocity));
                let order = |time_s: Option<f64>, metres| (time_s.unwrap_or(f64::INFINITY), metres);
                let sooner = |known: &Fence| {
                    order(time_s, distance_m) < order(known.time_s, known.distance_m)
                };
                if placement.fence.as_ref().is_none_or(sooner) {
                    placement.fence = Some(Fence { zone: area.title.clone(), distance_m, time_s });
                }
                let nearest = placement.nearest_fence_m.get_or_insert(distance_m);
                *nearest = nearest.min(distance_m);
            }
        }
        placement
    }

    pub fn is_breach(&self) -> bool {
        matches!(self.inside, Some((ZoneKind::Protected, _)))
    }
}

#[cfg(test)]
mod tests {
    use geo::Rect;

    use super::*;

    fn place(shape: Shape, east: f64, height_m: Option<f32>, velocity: (f64, f64)) -> Placement {
        let plane = Plane::at(Position::new(56.0, -1.0).unwrap());
        let (zone, title) = ("yard".parse().unwrap(), "yard".into());
        let area =
            Area { zone, title, kind: ZoneKind::Protected, heights_m: 0.0..=120.0, plane, shape };
        let position = plane.position(Vector { x: east, y: 0.0 }).unwrap();
        Placement::among(&[area], position, height_m, Some(velocity.into()))
    }

    const SHAPES: [fn() -> Shape; 2] = [
        || Shape::Circle { radius_m: 100.0 },
        || Shape::Polygon(Rect::new((-100.0, -100.0), (100.0, 100.0)).to_polygon()),
    ];

    #[test]
    fn only_a_course_that_meets_the_fence_has_a_time_to_it() {
        for shape in SHAPES {
            let fence = |velocity| place(shape(), 300.0, Some(50.0), velocity).fence.unwrap();
            assert_eq!(fence((-20.0, 0.0)).distance_m.round(), 200.0);
            assert_eq!(fence((-20.0, 0.0)).time_s.map(f64::round), Some(10.0));
            for harmless in [(20.0, 0.0), (-10.0, 10.0), (0.0, 0.0)] {
                assert_eq!(fence(harmless).time_s, None);
            }
        }
    }

    #[test]
    fn above_the_ceiling_is_outside_but_an_unknown_height_is_inside() {
        for shape in SHAPES {
            assert!(!place(shape(), 50.0, Some(121.0), (0.0, 0.0)).is_breach());
            assert!(place(shape(), 50.0, None, (0.0, 0.0)).is_breach());
        }
    }
}
