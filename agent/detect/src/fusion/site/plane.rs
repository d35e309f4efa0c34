//! Flat geometry in metres east and north, good to a few metres within radio range of a site.

use rooivalk_contracts::Position;

/// Metres, or metres a second: `x` east and `y` north.
pub type Vector = geo::Coord<f64>;

/// The plane that touches the WGS 84 ellipsoid at one point.
#[derive(Debug, Clone, Copy)]
pub struct Plane {
    origin: Position,
    metres_per_degree: Vector,
}

impl Plane {
    pub fn at(origin: Position) -> Self {
        let cos = origin.lat().to_radians().cos();
        let cos_2 = 2.0 * cos * cos - 1.0;
        let cos_3 = cos * (2.0 * cos_2 - 1.0);
        let metres_per_degree =
            Vector { x: 111_412.84 * cos - 93.5 * cos_3, y: 111_132.92 - 559.82 * cos_2 };
        Self { origin, metres_per_degree }
    }

    pub fn project(&self, position: Position) -> Vector {
        let east = position.lon() - self.origin.lon();
        let east = if east.abs() > 180.0 { east - 360f64.copysign(east) } else { east };
        let north = position.lat() - self.origin.lat();
        Vector { x: east * self.metres_per_degree.x, y: north * self.metres_per_degree.y }
    }

    pub fn position(&self, point: Vector) -> Option<Position> {
        let lon = self.origin.lon() + point.x / self.metres_per_degree.x;
        let lat = self.origin.lat() + point.y / self.metres_per_degree.y;
        Position::new(lat, (lon + 180.0).rem_euclid(360.0) - 180.0)
    }
}

/// The way from one position to another.
pub fn offset(from: Position, to: Position) -> Vector {
    Plane::at(from).project(to)
}

pub fn length(vector: Vector) -> f64 {
    (vector.x * vector.x + vector.y * vector.y).sqrt()
}

/// Clockwise from north, from 0 to 360.
pub fn bearing_deg(vector: Vector) -> f64 {
    vector.x.atan2(vector.y).to_degrees().rem_euclid(360.0)
}

#[cfg(test)]
mod tests {
    use geo::{Bearing, Distance, Geodesic, Point};

    use super::*;

    #[test]
    fn distance_and_bearing_match_the_geodesic_also_across_the_date_line() {
        for (lat, lon, to_lon) in
            [(56.0, -1.0, -0.98), (-26.1, 28.0, 27.98), (-17.0, 179.99, -179.99)]
        {
            let to_lat = lat + 0.01;
            let way =
                offset(Position::new(lat, lon).unwrap(), Position::new(to_lat, to_lon).unwrap());
            let (from, to) = (Point::new(lon, lat), Point::new(to_lon, to_lat));
            assert!((length(way) - Geodesic.distance(from, to)).abs() < 1.0);
            assert!((bearing_deg(way) - Geodesic.bearing(from, to)).abs() < 0.1);
        }
    }
}
