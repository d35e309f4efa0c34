//! Keeps text from outside as text, on a terminal and in a spreadsheet.

use std::borrow::Cow;

/// Whether `c` could move a cursor, break a line or reorder the text around it.
pub fn is_unprintable(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `text` on one line of at most `max_chars` characters, with `\u{fffd}` for each unprintable one.
pub fn printable(text: &str, max_chars: usize) -> String {
    let cut = text.chars().nth(max_chars).is_some();
    let kept = text.chars().take(if cut { max_chars.saturating_sub(1) } else { max_chars });
    kept.map(|c| if is_unprintable(c) { char::REPLACEMENT_CHARACTER } else { c })
        .chain(cut.then_some('…'))
        .collect()
}

/// `text` as a CSV cell that a spreadsheet will not run as a formula.
pub fn spreadsheet_safe(text: &str) -> Cow<'_, str> {
    if text.trim_start().starts_with(['=', '+', '-', '@']) || text.contains(is_unprintable) {
        format!("'{}", printable(text, usize::MAX)).into()
    } else {
        text.into()
    }
}

/// Defines a string that is checked whenever one is made, parsed or deserialised.
macro_rules! checked_string {
    ($(#[$meta:meta])* $name:ident, $expected:literal, $valid:expr) => {
        #[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[serde(try_from = "String")]
        $(#[$meta])*
        pub struct $name(String);

        impl $name {
            /// The checked text.
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl TryFrom<String> for $name {
            type Error = $crate::InvalidValue;

            fn try_from(text: String) -> Result<Self, Self::Error> {
                if $valid(text.as_str()) { Ok(Self(text)) } else { Err($crate::InvalidValue::new(text, $expected)) }
            }
        }

        impl std::str::FromStr for $name {
            type Err = $crate::InvalidValue;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                text.to_owned().try_into()
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}

/// Defines an enum of plain words, each spelt once for JSON, MQTT properties and people.
#[macro_export]
macro_rules! word_enum {
    ($(#[$meta:meta])* $name:ident { $($(#[$variant_meta:meta])* $variant:ident = $word:literal,)+ }) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        $(#[$meta])*
        pub enum $name {
            $($(#[$variant_meta])* #[serde(rename = $word)] $variant,)+
        }

        impl $name {
            /// Every value, in ascending order.
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            /// The word on the wire.
            pub const fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)+
                }
            }
        }

        impl std::str::FromStr for $name {
            type Err = $crate::InvalidValue;

            fn from_str(word: &str) -> Result<Self, Self::Err> {
                match word {
                    $($word => Ok(Self::$variant),)+
                    _ => Err($crate::InvalidValue::new(word, concat!("one of:" $(, " ", $word)+))),
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }
    };
}

pub(crate) use checked_string;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_and_line_breaks_are_replaced() {
        assert_eq!(printable("a\x1b[2J\nb\u{202e}", 20), "a\u{fffd}[2J\u{fffd}b\u{fffd}");
    }

    #[test]
    fn only_longer_text_is_cut() {
        assert_eq!(printable("ééé", 3), "ééé");
        assert_eq!(printable("éééé", 3), "éé…");
    }

    #[test]
    fn a_formula_becomes_text() {
        assert_eq!(spreadsheet_safe(" =1+1"), "' =1+1");
        assert_eq!(spreadsheet_safe("a=b"), "a=b");
    }
}
