//! The values that cross into and out of SQL.

use std::borrow::Cow;

use rooivalk_contracts::link::{Digest, RunId};
use rooivalk_contracts::{
    Channel, Confidence, EventLabel, IncidentState, Name, NodeName, Position, RiskLevel, Timestamp,
};
use serde::Serialize;
use serde::de::DeserializeOwned;
use uuid::Uuid;

use super::{DbError, Result};

/// A parameter or a column. Flags and times (in microseconds) are integers.
#[derive(Debug, Clone, PartialEq)]
pub enum Value<'a> {
    Null,
    Integer(i64),
    Text(Cow<'a, str>),
    Bytes(Cow<'a, [u8]>),
}

/// The parameters of a statement.
macro_rules! params {
    ($($param:expr),* $(,)?) => { [$($crate::db::Param::value(&$param)),*] };
}
pub(crate) use params;

/// A type that can be a parameter.
pub trait Param {
    fn value(&self) -> Value<'_>;
}

/// A type that a column can be read as.
pub trait Column: Sized {
    /// `None` if the value is not one of this type.
    fn read(value: Value<'static>) -> Option<Self>;
}

/// The columns of one row, taken from left to right.
pub struct Row(pub(super) std::vec::IntoIter<Value<'static>>);

impl Row {
    /// The next column.
    pub fn take<T: Column>(&mut self) -> Result<T> {
        let wanted = std::any::type_name::<T>();
        let column = self.0.next().and_then(T::read);
        column.ok_or_else(|| DbError::Value(format!("a column does not hold a {wanted}")))
    }
}

/// A column, a tuple of columns, or a struct made of them.
pub trait FromRow: Sized {
    fn from_row(row: &mut Row) -> Result<Self>;
}

impl<T: Column> FromRow for T {
    fn from_row(row: &mut Row) -> Result<Self> {
        row.take()
    }
}

macro_rules! tuples {
    ($last:ident) => {};
    ($first:ident $($rest:ident)+) => {
        impl<$first: FromRow, $($rest: FromRow),+> FromRow for ($first, $($rest),+) {
            fn from_row(row: &mut Row) -> Result<Self> {
                Ok(($first::from_row(row)?, $($rest::from_row(row)?),+))
            }
        }
        tuples!($($rest)+);
    };
}
tuples!(A B C D E F G H);

/// Reads `site_id, node_id`.
impl FromRow for NodeName {
    fn from_row(row: &mut Row) -> Result<Self> {
        Ok(Self { site_id: row.take()?, node_id: row.take()? })
    }
}

/// A value kept as JSON text.
#[derive(Debug)]
pub struct Json<T>(pub T);

impl<T: Serialize> Param for Json<T> {
    fn value(&self) -> Value<'_> {
        serde_json::to_string(&self.0).map_or(Value::Null, |text| Value::Text(text.into()))
    }
}

impl<T: DeserializeOwned> Column for Json<T> {
    fn read(value: Value<'static>) -> Option<Self> {
        serde_json::from_str(&String::read(value)?).ok().map(Self)
    }
}

impl<T: Param + ?Sized> Param for &T {
    fn value(&self) -> Value<'_> {
        (**self).value()
    }
}

impl<T: Param> Param for Option<T> {
    fn value(&self) -> Value<'_> {
        self.as_ref().map_or(Value::Null, T::value)
    }
}

impl<T: Column> Column for Option<T> {
    fn read(value: Value<'static>) -> Option<Self> {
        if value == Value::Null { Some(None) } else { T::read(value).map(Some) }
    }
}

impl Param for str {
    fn value(&self) -> Value<'_> {
        Value::Text(self.into())
    }
}

impl Param for [u8] {
    fn value(&self) -> Value<'_> {
        Value::Bytes(self.into())
    }
}

impl<const N: usize> Param for [u8; N] {
    fn value(&self) -> Value<'_> {
        self.as_slice().value()
    }
}

impl<const N: usize> Column for [u8; N] {
    fn read(value: Value<'static>) -> Option<Self> {
        Vec::read(value)?.try_into().ok()
    }
}

/// Maps a type to a kind of [`Value`] and back.
macro_rules! stored_as {
    ($kind:ident: $($type:ty),+; |$this:ident| $write:expr; |$stored:ident| $read:expr) => {$(
        impl Param for $type {
            fn value(&self) -> Value<'_> {
                let $this = self;
                Value::$kind($write)
            }
        }

        impl Column for $type {
            fn read(value: Value<'static>) -> Option<Self> {
                let Value::$kind($stored) = value else { return None };
                $read
            }
        }
    )+};
}

stored_as!(Integer: i64; |number| *number; |number| Some(number));
// Numbers past `i64::MAX` wrap and come back whole, so SQL may compare only those below it.
stored_as!(Integer: u64; |number| number.cast_signed(); |number| Some(number.cast_unsigned()));
stored_as!(Integer: u8, u32; |number| i64::from(*number); |number| number.try_into().ok());
stored_as!(Integer: bool; |flag| i64::from(*flag); |number| Some(number != 0));
stored_as!(Integer: Timestamp; |time| time.micros(); |micros| Some(Self::from_micros(micros)));
stored_as!(Text: String; |text| text.into(); |text| Some(text.into_owned()));
stored_as!(Text: Name, Channel, EventLabel, RiskLevel, IncidentState;
    |word| word.as_str().into(); |text| text.parse().ok());
stored_as!(Text: Position; |place| place.to_string().into(); |text| text.parse().ok());
stored_as!(Text: Confidence;
    |score| score.get().to_string().into(); |text| text.parse::<f64>().ok()?.try_into().ok());
stored_as!(Bytes: Vec<u8>; |bytes| bytes.into(); |bytes| Some(bytes.into_owned()));
stored_as!(Bytes: Uuid; |id| id.as_bytes().into(); |bytes| Self::from_slice(&bytes).ok());
stored_as!(Integer: RunId; |run| run.0.cast_signed(); |number| Some(Self(number.cast_unsigned())));
stored_as!(Bytes: Digest; |digest| (&digest.0).into(); |bytes| (*bytes).try_into().ok().map(Self));
