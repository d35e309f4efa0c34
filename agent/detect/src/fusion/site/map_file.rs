//! Reads zones from GeoJSON as map tools save it.

use geo::algorithm::validation::InvalidPolygon;
use geo::{LineString, Polygon, Validation};
use geojson::{Feature, GeoJson, GeometryValue};
use rooivalk_contracts::Position;
use rooivalk_contracts::text::printable;
use serde::Deserialize;
use serde_json::Value;

use super::area::Shape;
use super::plane::{Plane, length, offset};
use crate::units::Metres;

/// The largest GeoJSON file.
pub const MAX_GEOJSON_BYTES: usize = 2 << 20;
/// The most points in one zone. Every position report is compared with each of them.
const MAX_POINTS: usize = 10_000;
/// No receiver hears a drone from further away.
pub const MAX_DISTANCE_M: f64 = 100_000.0;

/// What is wrong, and what to do about it.
pub type Flaw = (String, &'static str);

/// One shape of the file, with what its feature says of it.
#[derive(Debug)]
pub struct Piece {
    pub name: Option<String>,
    pub floor: Option<Metres>,
    pub ceiling: Option<Metres>,
    pub plane: Plane,
    pub shape: Shape,
}

/// The areas of the features named `wanted`, or of all. Markers and open lines beside them are left out.
pub fn read(bytes: &[u8], wanted: Option<&str>, site: Position) -> Result<Vec<Piece>, Flaw> {
    let features = features(bytes)?;
    let mut reader = Reader { site, points: 0, open_line: None };
    let mut pieces = Vec::new();
    for (index, feature) in features.iter().enumerate() {
        let name = name(feature);
        if wanted
            .is_some_and(|wanted| !name.as_ref().is_some_and(|n| n.eq_ignore_ascii_case(wanted)))
        {
            continue;
        }
        let title = match &name {
            Some(name) => format!("feature `{name}`"),
            None => format!("feature {}", index + 1),
        };
        let found = reader.pieces(feature, &title);
        pieces.extend(found.map_err(|(problem, fix)| (format!("{title} {problem}"), fix))?);
    }
    match (pieces.is_empty(), reader.open_line, wanted) {
        (false, ..) => Ok(pieces),
        (true, Some(title), _) => Err((
            format!("{title} is an open line, not a closed polygon"),
            "draw the zone with the polygon tool, or end the line on its first point",
        )),
        (true, None, Some(wanted)) => {
            let names: Vec<_> = features.iter().filter_map(name).take(10).collect();
            let problem = format!("no polygon is named `{wanted}` (names: {})", names.join(", "));
            Err((problem, "set `feature` to a polygon's name, or remove it to take them all"))
        }
        (true, None, None) => {
            Err(("the file holds no polygon".into(), "draw the zone with the polygon tool"))
        }
    }
}

fn features(bytes: &[u8]) -> Result<Vec<Feature>, Flaw> {
    if bytes.len() > MAX_GEOJSON_BYTES {
        let problem = format!("the file is larger than {} MiB", MAX_GEOJSON_BYTES >> 20);
        return Err((problem, "export only the site's own polygons"));
    }
    let text = str::from_utf8(bytes)
        .map_err(|_| ("the file is not UTF-8 text".to_owned(), "save it as GeoJSON in UTF-8"))?;
    let document = serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| {
        let problem = format!("the file is not GeoJSON: {}", printable(&error.to_string(), 200));
        (problem, "export it from the map tool as GeoJSON")
    })?;
    Ok(match document {
        GeoJson::Geometry(geometry) => vec![geometry.into()],
        GeoJson::Feature(feature) => vec![feature],
        GeoJson::FeatureCollection(collection) => collection.features,
    })
}

/// Converters from KML and shapefiles change the case of keys, and fill empty cells with null or "".
fn property<'a>(feature: &'a Feature, key: &str) -> Option<&'a Value> {
    let mut filled =
        feature.properties_iter().filter(|(_, value)| !value.is_null() && *value != "");
    filled.find(|(name, _)| name.trim().eq_ignore_ascii_case(key)).map(|(_, value)| value)
}

fn name(feature: &Feature) -> Option<String> {
    Some(printable(property(feature, "name")?.as_str()?.trim(), 64))
}

fn metres(feature: &Feature, key: &str) -> Result<Option<Metres>, Flaw> {
    let flaw =
        |error| (format!("has a bad `{key}`: {error}"), "correct the property, or remove it");
    property(feature, key).map(Metres::deserialize).transpose().map_err(flaw)
}

struct Reader {
    site: Position,
    points: usize,
    open_line: Option<String>,
}

impl Reader {
    fn pieces(&mut self, feature: &Feature, title: &str) -> Result<Vec<Piece>, Flaw> {
        let mut pending: Vec<_> = feature.geometry.iter().collect();
        let mut shapes = Vec::new();
        while let Some(geometry) = pending.pop() {
            match &geometry.value {
                GeometryValue::Polygon { coordinates } => shapes.push(self.polygon(coordinates)?),
                GeometryValue::MultiPolygon { coordinates } => {
                    for rings in coordinates {
                        shapes.push(self.polygon(rings)?);
                    }
                }
                GeometryValue::LineString { coordinates } => {
                    shapes.extend(self.line(coordinates, title)?);
                }
                GeometryValue::MultiLineString { coordinates } => {
                    for line in coordinates {
                        shapes.extend(self.line(line, title)?);
                    }
                }
                // GeoJSON has no circle, so Leaflet's editors save one as a point with a radius.
                GeometryValue::Point { coordinates } => {
                    if let Some(Metres(radius_m)) = metres(feature, "radius")? {
                        let plane = Plane::at(self.position(coordinates)?);
                        shapes.push((plane, Shape::Circle { radius_m }));
                    }
                }
                GeometryValue::MultiPoint { .. } => {}
                GeometryValue::GeometryCollection { geometries } => pending.extend(geometries),
            }
        }
        let piece = |(plane, shape)| {
            let (floor, ceiling) = (metres(feature, "floor")?, metres(feature, "ceiling")?);
            Ok(Piece { name: name(feature), floor, ceiling, plane, shape })
        };
        shapes.into_iter().map(piece).collect()
    }

    /// A line that ends where it began is a fence that someone traced.
    fn line(
        &mut self,
        points: &Vec<geojson::Position>,
        title: &str,
    ) -> Result<Option<(Plane, Shape)>, Flaw> {
        if is_closed(points) {
            return self.polygon(std::slice::from_ref(points)).map(Some);
        }
        self.open_line.get_or_insert_with(|| title.to_owned());
        Ok(None)
    }

    fn polygon(&mut self, rings: &[Vec<geojson::Position>]) -> Result<(Plane, Shape), Flaw> {
        const REDRAW: &str = "draw it again, going once round the edge";
        let plane = Plane::at(self.site);
        let mut lines = Vec::new();
        for ring in rings {
            if !is_closed(ring) {
                let problem = "is open: its last point is not its first".into();
                return Err((problem, "repeat the first point at the end of the ring"));
            }
            let points = ring.iter().map(|point| Ok(plane.project(self.position(point)?)));
            let mut points = points.collect::<Result<Vec<_>, Flaw>>()?;
            points.dedup();
            lines.push(LineString(points));
        }
        if lines.is_empty() {
            return Err(("has no points".into(), REDRAW));
        }
        let polygon = Polygon::new(lines.remove(0), lines);
        let problem = match polygon.check_validation() {
            Ok(()) => return Ok((plane, Shape::Polygon(polygon))),
            Err(InvalidPolygon::SelfIntersection(_)) => "crosses itself",
            Err(InvalidPolygon::TooFewPointsInRing(_)) => "has fewer than three corners",
            Err(_) => "has a hole that lies outside it, or crosses its edge or another hole",
        };
        Err((problem.into(), REDRAW))
    }

    fn position(&mut self, point: &geojson::Position) -> Result<Position, Flaw> {
        self.points += 1;
        if self.points > MAX_POINTS {
            let problem = format!("takes the zone past {MAX_POINTS} points");
            return Err((problem, "simplify the outline in the map tool"));
        }
        let &[lon, lat, ..] = point.as_slice() else {
            let problem = "has a point with fewer than two numbers".into();
            return Err((problem, "write each point as [longitude, latitude]"));
        };
        let fix = "GeoJSON puts longitude first: swap the two numbers of each point, or correct site.position";
        near_site(lat, lon, self.site, fix)
    }
}

fn is_closed(ring: &[geojson::Position]) -> bool {
    let flat = |point: &geojson::Position| point.as_slice().first_chunk::<2>().copied();
    ring.first().map(flat) == ring.last().map(flat)
}

/// The position, if a node at `site` could hear anything there.
pub fn near_site(
    lat: f64,
    lon: f64,
    site: Position,
    if_swapped: &'static str,
) -> Result<Position, Flaw> {
    let distance =
        |lat, lon| Position::new(lat, lon).map(|point| (point, length(offset(site, point))));
    let swapped_m = distance(lon, lat).map_or(f64::INFINITY, |(_, metres)| metres);
    match distance(lat, lon) {
        // Where latitude and longitude are nearly equal, a swap moves a point only some kilometres.
        Some((point, metres)) if metres <= MAX_DISTANCE_M.min(10_000.0 + 10.0 * swapped_m) => {
            Ok(point)
        }
        _ if swapped_m <= MAX_DISTANCE_M => Err((
            format!(
                "seems to have latitude and longitude swapped: it has latitude {lat} and longitude {lon}, and the site is at {site}"
            ),
            if_swapped,
        )),
        Some((_, metres)) => Err((
            format!(
                "lies about {:.0} km from the site, at latitude {lat} and longitude {lon}",
                metres / 1e3
            ),
            "check the zone and site.position: south and west are negative",
        )),
        None => Err((
            format!("has the point [{lon}, {lat}], which is not in degrees"),
            "export the file in WGS 84 (EPSG:4326)",
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SQUARE: &str = "[[-1,56],[-0.99,56],[-0.99,56.01],[-1,56.01],[-1,56]]";

    fn zones(text: &str, wanted: Option<&str>) -> Result<Vec<Piece>, Flaw> {
        read(text.as_bytes(), wanted, Position::new(56.0, -1.0).unwrap())
    }

    fn polygon(ring: &str) -> String {
        format!(r#"{{"type":"Polygon","coordinates":[{ring}]}}"#)
    }

    fn export() -> String {
        let feature = |properties: &str, geometry: &str| {
            format!(r#"{{"type":"Feature","properties":{properties},"geometry":{geometry}}}"#)
        };
        let features = [
            feature(r#"{"Name":"Yard","ceiling":"400 ft","floor":null}"#, &polygon(SQUARE)),
            feature("null", &format!(r#"{{"type":"MultiPolygon","coordinates":[[{SQUARE}]]}}"#)),
            feature("{}", &format!(r#"{{"type":"LineString","coordinates":{SQUARE}}}"#)),
            feature(r#"{"radius":80}"#, r#"{"type":"Point","coordinates":[-1,56,12]}"#),
            feature(r#"{"name":"Mast"}"#, r#"{"type":"Point","coordinates":[-1,56]}"#),
            feature("{}", r#"{"type":"LineString","coordinates":[[-1,56],[-1,56.1]]}"#),
            feature("{}", "null"),
        ];
        let crs = r#""crs":{"type":"name","properties":{"name":"urn:ogc:def:crs:OGC:1.3:CRS84"}}"#;
        format!(
            "\u{feff}{{\"type\":\"FeatureCollection\",{crs},\r\n\"features\":[{}]}}",
            features.join(",")
        )
    }

    #[test]
    fn a_map_tools_export_gives_its_areas_and_not_its_markers() {
        assert_eq!(zones(&export(), None).unwrap().len(), 4);
        let [yard] = &zones(&export(), Some("yard")).unwrap()[..] else { panic!() };
        assert_eq!((yard.floor, yard.ceiling.map(|c| c.0.round())), (None, Some(122.0)));
        assert!(zones(&export(), Some("dock")).unwrap_err().0.contains("names: Yard, Mast"));
    }

    #[test]
    fn each_flaw_is_named() {
        let many = format!("[{}[-1,56]]", "[-1,56],".repeat(MAX_POINTS));
        for (text, named) in [
            (polygon("[[-1,56],[-0.99,56],[-0.99,56.01],[-1,56.01]]"), "feature 1 is open"),
            (polygon("[[-1,56],[-0.99,56.01],[-0.99,56],[-1,56.01],[-1,56]]"), "crosses itself"),
            (
                polygon("[[56,-1],[56,-0.99],[56.01,-0.99],[56,-1]]"),
                "latitude and longitude swapped",
            ),
            (polygon("[[1,56],[1.1,56],[1,56.1],[1,56]]"), "125 km from the site"),
            (polygon("[[462400,678700],[462500,678700],[462400,678700]]"), "not in degrees"),
            (polygon("[[-1,56],[-0.99,56],[-1,56]]"), "fewer than three corners"),
            (polygon(&many), "past 10000 points"),
            (r#"{"type":"LineString","coordinates":[[-1,56],[-1,56.1]]}"#.into(), "open line"),
            (r#"{"type":"FeatureCollection","features":[]}"#.into(), "no polygon"),
            ("<?xml version=\"1.0\"?><kml/>".into(), "not GeoJSON"),
            (r#"{"type":"GeometryCollection","geometries":["#.repeat(9999), "not GeoJSON"),
            (" ".repeat(MAX_GEOJSON_BYTES + 1), "larger than 2 MiB"),
        ] {
            let (problem, _) = zones(&text, None).unwrap_err();
            assert!(problem.contains(named), "{problem}");
        }
    }

    #[test]
    fn a_damaged_file_never_panics() {
        let mut random = fastrand::Rng::with_seed(6);
        let read_whole = (0..2000).filter(|_| {
            let mut bytes = export().into_bytes();
            let at = random.usize(..bytes.len());
            bytes[at] = random.choice(*b"0159-e.,[] ").unwrap();
            read(&bytes, None, Position::new(56.0, -1.0).unwrap()).is_ok()
        });
        assert!((1..2000).contains(&read_whole.count()));
    }
}
