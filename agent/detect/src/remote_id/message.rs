//! Open Drone ID messages as they are sent: numbers are scaled, but sentinels stay and no range is checked.
//!
//! A message is 25 bytes with little-endian integers. Its first byte holds the type and the version.

use serde::{Serialize, Serializer};

const MESSAGE_LEN: usize = 25;
const MAX_PACK: usize = 9;
const PACK: u8 = 15;
/// By message type, the most that one pack may hold.
const MOST_IN_PACK: [u8; 6] = [2, 1, 16, 1, 1, 1];

type Raw = [u8; MESSAGE_LEN];

/// The messages of one payload, in the order sent.
#[derive(Debug, Clone, Copy, Default)]
pub struct Messages<'a>(&'a [Raw]);

impl<'a> Messages<'a> {
    /// Reads each. An invalid Auth page is left out, and does not spoil the rest.
    pub fn iter(self) -> impl Iterator<Item = Message<'a>> {
        self.0.iter().filter_map(Message::decode)
    }
}

impl Serialize for Messages<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter())
    }
}

/// Reads one message or one pack, and ignores any bytes after it. `None` if it is malformed or empty.
pub fn decode(payload: &[u8]) -> Option<Messages<'_>> {
    if payload.first()? >> 4 != PACK {
        let raw = payload.first_chunk()?;
        return Message::decode(raw).map(|_| Messages(std::slice::from_ref(raw)));
    }
    let (&[_, size, count], body) = payload.split_first_chunk()?;
    if usize::from(size) != MESSAGE_LEN || !(1..=MAX_PACK).contains(&count.into()) {
        return None;
    }
    let packed = body.as_chunks::<MESSAGE_LEN>().0.get(..count.into())?;
    let mut room = MOST_IN_PACK;
    for raw in packed {
        let left = room.get_mut(usize::from(raw[0] >> 4))?;
        *left = left.checked_sub(1)?;
    }
    Some(Messages(packed))
}

/// One message.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Message<'a> {
    #[serde(rename = "type")]
    name: &'static str,
    version: u8,
    /// What it says.
    pub fields: Fields<'a>,
}

/// What a message says, by its type.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Fields<'a> {
    /// Who the aircraft is.
    BasicId(BasicId<'a>),
    /// Where it is and how it moves.
    Location(Location),
    /// One page of authentication data.
    Auth(Auth<'a>),
    /// Free text from the operator.
    SelfId(SelfId<'a>),
    /// Where the operator is.
    System(System),
    /// Who the operator is.
    OperatorId(OperatorId<'a>),
}

impl<'a> Message<'a> {
    /// Inlined, so that the fields that a caller does not read are never worked out.
    #[inline(always)]
    fn decode(raw: &'a Raw) -> Option<Self> {
        let (name, fields) = match raw[0] >> 4 {
            0 => ("basic_id", Fields::BasicId(BasicId::decode(raw))),
            1 => ("location", Fields::Location(Location::decode(raw))),
            2 => ("auth", Fields::Auth(Auth::decode(raw)?)),
            3 => ("self_id", Fields::SelfId(SelfId::decode(raw))),
            4 => ("system", Fields::System(System::decode(raw))),
            5 => ("operator_id", Fields::OperatorId(OperatorId::decode(raw))),
            _ => return None,
        };
        Some(Self { name, version: raw[0] & 15, fields })
    }
}

/// Who the aircraft is.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct BasicId<'a> {
    pub(super) id_type: u8,
    pub(super) ua_type: u8,
    pub(super) uas_id: Option<&'a str>,
    pub(super) uas_id_hex: Padded<'a>,
}

impl<'a> BasicId<'a> {
    pub(super) const SERIAL: u8 = 1;
    const REGISTRATION: u8 = 2;
    const UUID: u8 = 3;
    const SESSION: u8 = 4;

    #[inline]
    fn decode(raw: &'a Raw) -> Self {
        let (id_type, field) = (raw[1] >> 4, &raw[2..22]);
        let text = Padded::to_nul(field);
        let always_text = matches!(id_type, Self::SERIAL | Self::REGISTRATION);
        Self {
            id_type,
            ua_type: raw[1] & 15,
            uas_id: text.printable().filter(|_| !matches!(id_type, Self::UUID | Self::SESSION)),
            uas_id_hex: if always_text { text } else { Padded::whole(field) },
        }
    }
}

/// Where the aircraft is and how it moves.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Location {
    pub(super) status: u8,
    pub(super) direction_deg: f64,
    pub(super) speed_h_mps: f64,
    speed_v_mps: f64,
    pub(super) lat: f64,
    pub(super) lon: f64,
    alt_baro_m: f64,
    pub(super) alt_geo_m: f64,
    height_type: u8,
    pub(super) height_m: f64,
    h_accuracy: u8,
    v_accuracy: u8,
    baro_accuracy: u8,
    speed_accuracy: u8,
    ts_accuracy: u8,
    timestamp_s: f64,
}

impl Location {
    #[inline]
    fn decode(raw: &Raw) -> Self {
        let (coarse_speed, westward) = (raw[1] & 1 != 0, raw[1] & 2 != 0);
        let speed = f64::from(raw[3]);
        let tenths = u16_at(raw, 21);
        Self {
            status: raw[1] >> 4,
            direction_deg: f64::from(raw[2]) + if westward { 180.0 } else { 0.0 },
            speed_h_mps: if coarse_speed { speed * 0.75 + 63.75 } else { speed * 0.25 },
            speed_v_mps: f64::from(raw[4].cast_signed()) * 0.5,
            lat: coordinate_at(raw, 5),
            lon: coordinate_at(raw, 9),
            alt_baro_m: altitude_at(raw, 13),
            alt_geo_m: altitude_at(raw, 15),
            height_type: raw[1] >> 2 & 1,
            height_m: altitude_at(raw, 17),
            h_accuracy: raw[19] & 15,
            v_accuracy: raw[19] >> 4,
            baro_accuracy: raw[20] >> 4,
            speed_accuracy: raw[20] & 15,
            ts_accuracy: raw[23] & 15,
            timestamp_s: f64::from(tenths) / if tenths == u16::MAX { 1.0 } else { 10.0 },
        }
    }
}

/// One page of authentication data, which the agent does not verify.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Auth<'a> {
    auth_type: u8,
    page: u8,
    #[serde(flatten)]
    heading: Option<AuthHeading>,
    data_hex: Padded<'a>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
struct AuthHeading {
    last_page: u8,
    length: u8,
    timestamp: u32,
}

impl<'a> Auth<'a> {
    fn decode(raw: &'a Raw) -> Option<Self> {
        let (auth_type, page) = (raw[1] >> 4, raw[1] & 15);
        if page > 0 {
            return Some(Self {
                auth_type,
                page,
                heading: None,
                data_hex: Padded::whole(&raw[2..]),
            });
        }
        let (last_page, length) = (raw[2], raw[3]);
        let fits = last_page <= 15 && u16::from(length) <= 17 + 23 * u16::from(last_page);
        let heading = Some(AuthHeading { last_page, length, timestamp: u32_at(raw, 4) });
        fits.then(|| Self { auth_type, page, heading, data_hex: Padded::whole(&raw[8..]) })
    }
}

/// Free text from the operator.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct SelfId<'a> {
    desc_type: u8,
    #[serde(serialize_with = "Padded::as_text")]
    description: Padded<'a>,
    pub(super) description_hex: Padded<'a>,
}

impl<'a> SelfId<'a> {
    #[inline]
    fn decode(raw: &'a Raw) -> Self {
        let text = Padded::to_nul(&raw[2..]);
        Self { desc_type: raw[1], description: text, description_hex: text }
    }
}

/// Where the operator is, and the kind of operation.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct System {
    operator_location_type: u8,
    classification_type: u8,
    pub(super) operator_lat: f64,
    pub(super) operator_lon: f64,
    area_count: u16,
    area_radius_m: u16,
    area_ceiling_m: f64,
    area_floor_m: f64,
    category_eu: u8,
    class_eu: u8,
    operator_alt_geo_m: f64,
    timestamp: u32,
}

impl System {
    #[inline]
    fn decode(raw: &Raw) -> Self {
        Self {
            operator_location_type: raw[1] & 3,
            classification_type: raw[1] >> 2 & 7,
            operator_lat: coordinate_at(raw, 2),
            operator_lon: coordinate_at(raw, 6),
            area_count: u16_at(raw, 10),
            area_radius_m: u16::from(raw[12]) * 10,
            area_ceiling_m: altitude_at(raw, 13),
            area_floor_m: altitude_at(raw, 15),
            category_eu: raw[17] >> 4,
            class_eu: raw[17] & 15,
            operator_alt_geo_m: altitude_at(raw, 18),
            timestamp: u32_at(raw, 20),
        }
    }
}

/// Who the operator is.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct OperatorId<'a> {
    operator_id_type: u8,
    #[serde(serialize_with = "Padded::as_text")]
    operator_id: Padded<'a>,
    pub(super) operator_id_hex: Padded<'a>,
}

impl<'a> OperatorId<'a> {
    #[inline]
    fn decode(raw: &'a Raw) -> Self {
        let text = Padded::to_nul(&raw[2..22]);
        Self { operator_id_type: raw[1], operator_id: text, operator_id_hex: text }
    }
}

/// The bytes that count in a field of fixed width. Written as hex, padded with zeros.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Padded<'a> {
    pub bytes: &'a [u8],
    width: usize,
}

impl<'a> Padded<'a> {
    fn whole(field: &'a [u8]) -> Self {
        Self { bytes: field, width: field.len() }
    }

    pub fn to_nul(field: &'a [u8]) -> Self {
        let len = memchr::memchr(0, field).unwrap_or(field.len());
        Self { bytes: &field[..len], width: field.len() }
    }

    pub fn printable(self) -> Option<&'a str> {
        str::from_utf8(self.bytes).ok().filter(|text| is_plain(text))
    }

    fn as_text<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.printable().serialize(serializer)
    }
}

/// Whether `text` is all printable ASCII. With no early exit, many bytes are checked at once.
pub(super) fn is_plain(text: &str) -> bool {
    text.bytes().fold(true, |plain, byte| plain & (b' '..=b'~').contains(&byte))
}

impl Serialize for Padded<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut field = self.bytes.to_vec();
        field.resize(self.width, 0);
        serializer.serialize_str(&hex::encode(field))
    }
}

fn u16_at(raw: &Raw, at: usize) -> u16 {
    u16::from_le_bytes([raw[at], raw[at + 1]])
}

fn u32_at(raw: &Raw, at: usize) -> u32 {
    u32::from_le_bytes([raw[at], raw[at + 1], raw[at + 2], raw[at + 3]])
}

fn coordinate_at(raw: &Raw, at: usize) -> f64 {
    f64::from(u32_at(raw, at).cast_signed()) / 1e7
}

fn altitude_at(raw: &Raw, at: usize) -> f64 {
    f64::from(u16_at(raw, at)) / 2.0 - 1000.0
}
