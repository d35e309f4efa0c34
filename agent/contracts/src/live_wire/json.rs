//! Strict JSON. Derived deserialisers take an array for an object, a missing key for null and a
//! repeated key inside an opaque value, all of which the contract forbids.

use std::borrow::Cow;
use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

const MAX_DEPTH: usize = 64;

/// Why a payload is not the control or event that it should be.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum ShapeError {
    /// It is not one strict JSON value in UTF-8.
    #[error("it is not strict JSON: {0}")]
    Syntax(String),
    /// A value is missing, of the wrong type, or at odds with another.
    #[error("`{key}` must be {expected}")]
    Value {
        /// The value's key.
        key: &'static str,
        /// What it has to be.
        expected: &'static str,
    },
    /// The object under this key has a key that the contract does not list.
    #[error("`{0}` has an unknown key")]
    UnknownKey(&'static str),
}

pub(super) type Shape<T> = Result<T, ShapeError>;

pub(super) fn ensure(holds: bool, key: &'static str, expected: &'static str) -> Shape<()> {
    if holds { Ok(()) } else { Err(ShapeError::Value { key, expected }) }
}

pub(super) fn is_blank(text: &str) -> bool {
    text.chars().all(char::is_whitespace)
}

pub(super) fn all_distinct(mut texts: Vec<&str>) -> bool {
    texts.sort_unstable();
    texts.windows(2).all(|pair| pair[0] != pair[1])
}

/// A container is followed by the stated number of nodes; an object's alternate key and value.
enum Node<'a> {
    Null,
    Signed(i64),
    AboveSigned(u64),
    FractionOrBool,
    Text(Cow<'a, str>),
    Array(usize),
    Object(usize),
}

impl Node<'_> {
    fn text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }
}

/// One JSON value, flattened into a single allocation.
pub(super) struct Document<'a> {
    nodes: Vec<Node<'a>>,
    /// Where the keys of the objects still being read stand in `nodes`.
    open_keys: Vec<usize>,
}

impl<'a> Document<'a> {
    pub fn parse(json: &'a str) -> Shape<Self> {
        let mut document =
            Self { nodes: Vec::with_capacity(64), open_keys: Vec::with_capacity(32) };
        let mut parser = serde_json::Deserializer::from_str(json);
        Reader { document: &mut document, depth: 0 }
            .deserialize(&mut parser)
            .and_then(|()| parser.end())
            .map_err(|error| ShapeError::Syntax(error.to_string()))?;
        Ok(document)
    }

    pub fn root(&self) -> Value<'_> {
        Value { key: "payload", nodes: &self.nodes }
    }
}

pub(super) fn utf8(bytes: &[u8]) -> Shape<&str> {
    str::from_utf8(bytes).map_err(|error| ShapeError::Syntax(error.to_string()))
}

struct Reader<'d, 'a> {
    document: &'d mut Document<'a>,
    depth: usize,
}

impl<'a> Reader<'_, 'a> {
    fn child(&mut self) -> Reader<'_, 'a> {
        Reader { document: self.document, depth: self.depth + 1 }
    }

    fn push<E>(self, node: Node<'a>) -> Result<(), E> {
        self.document.nodes.push(node);
        Ok(())
    }

    fn open(&mut self) -> usize {
        self.document.nodes.push(Node::Null);
        self.document.nodes.len()
    }

    fn close(&mut self, start: usize, container: fn(usize) -> Node<'a>) {
        self.document.nodes[start - 1] = container(self.document.nodes.len() - start);
    }
}

impl<'a> DeserializeSeed<'a> for Reader<'_, 'a> {
    type Value = ();

    fn deserialize<D: Deserializer<'a>>(self, parser: D) -> Result<(), D::Error> {
        if self.depth > MAX_DEPTH {
            return Err(de::Error::custom(format_args!("a value lies deeper than {MAX_DEPTH}")));
        }
        parser.deserialize_any(self)
    }
}

impl<'a> Visitor<'a> for Reader<'_, 'a> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        self.push(Node::Null)
    }

    fn visit_bool<E>(self, _: bool) -> Result<(), E> {
        self.push(Node::FractionOrBool)
    }

    fn visit_f64<E>(self, _: f64) -> Result<(), E> {
        self.push(Node::FractionOrBool)
    }

    fn visit_i64<E>(self, number: i64) -> Result<(), E> {
        self.push(Node::Signed(number))
    }

    fn visit_u64<E>(self, number: u64) -> Result<(), E> {
        self.push(number.try_into().map_or(Node::AboveSigned(number), Node::Signed))
    }

    fn visit_borrowed_str<E>(self, text: &'a str) -> Result<(), E> {
        self.push(Node::Text(text.into()))
    }

    fn visit_str<E>(self, text: &str) -> Result<(), E> {
        self.push(Node::Text(text.to_owned().into()))
    }

    fn visit_seq<A: SeqAccess<'a>>(mut self, mut items: A) -> Result<(), A::Error> {
        let start = self.open();
        while items.next_element_seed(self.child())?.is_some() {}
        self.close(start, Node::Array);
        Ok(())
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut members: A) -> Result<(), A::Error> {
        let start = self.open();
        let outer_keys = self.document.open_keys.len();
        while members.next_key_seed(self.child())?.is_some() {
            self.document.open_keys.push(self.document.nodes.len() - 1);
            members.next_value_seed(self.child())?;
        }
        self.close(start, Node::Object);

        let Document { nodes, open_keys } = self.document;
        // Lengths go first because they tell nearly all keys apart.
        let key = |&at: &usize| nodes[at].text().map(|key| (key.len(), key));
        let keys = &mut open_keys[outer_keys..];
        keys.sort_unstable_by_key(key);
        if keys.windows(2).any(|pair| key(&pair[0]) == key(&pair[1])) {
            return Err(de::Error::custom("an object repeats a key"));
        }
        open_keys.truncate(outer_keys);
        Ok(())
    }
}

/// Takes the first whole value off `nodes`.
fn take_value<'a>(nodes: &mut &'a [Node<'a>]) -> Option<&'a [Node<'a>]> {
    let inside = match nodes.first()? {
        Node::Array(inside) | Node::Object(inside) => *inside,
        _ => 0,
    };
    nodes.split_off(..=inside)
}

/// A value, or the lack of one, with the key to blame.
#[derive(Clone, Copy)]
pub(super) struct Value<'a> {
    key: &'static str,
    nodes: &'a [Node<'a>],
}

impl<'a> Value<'a> {
    fn wrong<T>(self, expected: &'static str) -> Shape<T> {
        Err(ShapeError::Value { key: self.key, expected })
    }

    pub fn is_present(self) -> bool {
        !self.nodes.is_empty()
    }

    /// Anything, null included, that is there.
    pub fn present(self) -> Shape<Self> {
        if self.is_present() { Ok(self) } else { self.wrong("present") }
    }

    /// For a key that may be absent but not null.
    pub fn if_present<T>(self, read: impl FnOnce(Self) -> Shape<T>) -> Shape<Option<T>> {
        self.is_present().then(|| read(self)).transpose()
    }

    /// For a key that may be absent or null.
    pub fn optional<T>(self, read: impl FnOnce(Self) -> Shape<T>) -> Shape<Option<T>> {
        if matches!(self.nodes, [Node::Null]) { Ok(None) } else { self.if_present(read) }
    }

    /// For a key that may be null but not absent.
    pub fn nullable<T>(self, read: impl FnOnce(Self) -> Shape<T>) -> Shape<Option<T>> {
        self.present()?.optional(read)
    }

    pub fn text(self) -> Shape<&'a str> {
        self.nodes.first().and_then(Node::text).map_or_else(|| self.wrong("a string"), Ok)
    }

    pub fn text_or_empty(self) -> Shape<&'a str> {
        Ok(self.optional(Self::text)?.unwrap_or_default())
    }

    pub fn non_empty(self) -> Shape<&'a str> {
        let text = self.text()?;
        if is_blank(text) { self.wrong("a non-empty string") } else { Ok(text) }
    }

    /// One of `words`, which are separated by `|`.
    pub fn one_of(self, words: &'static str) -> Shape<&'a str> {
        let text = self.text()?;
        if words.split('|').any(|word| word == text) { Ok(text) } else { self.wrong(words) }
    }

    pub fn word<T: std::str::FromStr>(self) -> Shape<T> {
        self.text()?.parse().or_else(|_| self.wrong("one of the contract's words"))
    }

    pub fn same_as(self, envelope: &str) -> Shape<()> {
        ensure(self.text()? == envelope, self.key, "the same as the envelope's")
    }

    pub fn natural(self) -> Shape<u64> {
        match self.nodes {
            [Node::Signed(number @ 0..)] => Ok(number.unsigned_abs()),
            _ => self.wrong("an integer from 0 to 2^63-1"),
        }
    }

    pub fn positive(self) -> Shape<u64> {
        let number = self.natural()?;
        if number == 0 { self.wrong("at least 1") } else { Ok(number) }
    }

    pub fn positive_u64(self) -> Shape<u64> {
        if let [Node::AboveSigned(number)] = self.nodes { Ok(*number) } else { self.positive() }
    }

    pub fn list<T>(self, read: impl FnMut(Self) -> Shape<T>) -> Shape<Vec<T>> {
        let [Node::Array(_), inside @ ..] = self.nodes else { return self.wrong("an array") };
        let mut inside = inside;
        let items = std::iter::from_fn(|| take_value(&mut inside));
        items.map(|nodes| Self { nodes, ..self }).map(read).collect()
    }

    /// An object with any keys.
    pub fn opaque_object(self) -> Shape<Object<'a>> {
        match self.nodes {
            [Node::Object(_), inside @ ..] => Ok(Object { inside, nodes_read: 0 }),
            _ => self.wrong("an object"),
        }
    }

    /// An object with no keys but those that `read` asks for, once each.
    pub fn object<T>(self, read: impl FnOnce(&mut Object<'a>) -> Shape<T>) -> Shape<T> {
        let mut object = self.opaque_object()?;
        let value = read(&mut object)?;
        let all_read = object.nodes_read == object.inside.len();
        if all_read { Ok(value) } else { Err(ShapeError::UnknownKey(self.key)) }
    }
}

pub(super) struct Object<'a> {
    inside: &'a [Node<'a>],
    nodes_read: usize,
}

impl<'a> Object<'a> {
    fn members(&self) -> impl Iterator<Item = (&'a str, &'a [Node<'a>])> + use<'a> {
        let mut rest = self.inside;
        std::iter::from_fn(move || Some((rest.split_off_first()?.text()?, take_value(&mut rest)?)))
    }

    pub fn keys(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.members().map(|(key, _)| key)
    }

    pub fn get(&mut self, key: &'static str) -> Value<'a> {
        let found = self.members().find(|(name, _)| *name == key).map(|(_, nodes)| nodes);
        self.nodes_read += found.map_or(0, |nodes| 1 + nodes.len());
        Value { key, nodes: found.unwrap_or_default() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_may_not_repeat_within_one_object_however_it_is_spelt() {
        assert!(Document::parse(r#"[{"a":1,"b":{"a":2},"\u0061":3}]"#).is_err());
        assert!(Document::parse(r#"[{"a":1,"b":{"a":2}},{"a":3}]"#).is_ok());
    }

    #[test]
    fn depth_counts_values_and_not_brackets() {
        let nested = |levels: usize, core: &str| "[".repeat(levels) + core + &"]".repeat(levels);
        assert!(Document::parse(&nested(64, "1")).is_ok());
        assert!(Document::parse(&nested(65, "")).is_ok());
        assert!(Document::parse(&nested(65, "1")).is_err());
        assert!(Document::parse(&nested(500_000, "")).is_err());
    }

    #[test]
    fn a_key_that_nobody_reads_is_unknown() {
        let document = Document::parse(r#"{"a":[1,{"b":2}],"b":3}"#).unwrap();
        let only_b = document.root().object(|object| object.get("b").natural());
        assert_eq!(only_b, Err(ShapeError::UnknownKey("payload")));
        let both = document
            .root()
            .object(|object| object.get("a").present().and(object.get("b").natural()));
        assert_eq!(both, Ok(3));
    }
}
