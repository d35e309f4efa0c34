//! Holds a model's sentence to the measured one.
//!
//! A name can be any word, in any case. So every word must come from the measured summary or from
//! a list of words that assert nothing, which also keeps out "harmless", "armed" and "two".

use rooivalk_contracts::Summary;
use rooivalk_contracts::text::{is_unprintable, printable};

const NEUTRAL_WORDS: &str = "\
    a about activity aircraft alone also an and appears approximately are around as at audio away \
    band been being bearing but by caught confirmation currently detected detection detects direction \
    distance drone flying for found frequency from had has have heard height high in is it its \
    like located location may measured near noise now observed of off on only or other picked \
    position possible possibly present radio received recorded reported reports resembling \
    roughly seen sensor signal sound source spotted strength suspected that the there this to \
    towards transmitting travelling traveling uav unconfirmed up via was were where which while wide \
    with";

/// Other ways to write a word of the measured summary, which are read as that word.
const SPELLINGS: [(&str, &str); 16] = [
    ("metres", "m"),
    ("meters", "m"),
    ("kilometres", "km"),
    ("kilometers", "km"),
    ("seconds", "s"),
    ("minutes", "min"),
    ("north", "n"),
    ("northeast", "ne"),
    ("east", "e"),
    ("southeast", "se"),
    ("south", "s"),
    ("southwest", "sw"),
    ("west", "w"),
    ("northwest", "nw"),
    ("mic", "microphone"),
    ("without", "no"),
];

/// `text` as a summary, or why it cannot stand in for `measured`.
pub(super) fn faithful(
    text: &str,
    measured: &Summary,
    subject: Option<&str>,
) -> Result<Summary, String> {
    let text = text.trim().trim_matches('"');
    if text.contains(is_unprintable) || text.contains(". ") {
        return Err("it is not one sentence".into());
    }
    let summary: Summary = text.parse().map_err(|_| "it is empty or too long")?;
    if subject.is_some_and(|subject| measured.as_str().contains(subject) && !text.contains(subject))
    {
        return Err("it leaves out the aircraft's ID".into());
    }
    let (facts, said) = (terms(measured.as_str()), terms(text));
    let is_neutral = |term: &String| NEUTRAL_WORDS.split_whitespace().any(|word| word == term);
    if let Some(term) = said.iter().find(|term| !facts.contains(term) && !is_neutral(term)) {
        return Err(format!("`{}` was not measured", printable(term, 40)));
    }
    // The right numbers can still be given to the wrong things, which their order shows.
    let mut numbers = facts.iter().filter(|term| is_number(term));
    if !said
        .iter()
        .filter(|term| is_number(term))
        .all(|number| numbers.any(|known| known == number))
    {
        return Err("it changes the order of the numbers".into());
    }
    Ok(summary)
}

fn is_number(term: &str) -> bool {
    term.starts_with(|c: char| c.is_ascii_digit() || c == '-') && term.contains(' ')
}

/// The words of `text` in lower case, with each number joined to the unit after it.
fn terms(text: &str) -> Vec<String> {
    const UNITS: [&str; 11] = ["m", "km", "m/s", "s", "min", "h", "khz", "mhz", "ghz", "db", "dbm"];
    let text = text.to_lowercase().replace("north-", "north").replace("south-", "south");
    let words = text.split([' ', ',', ';', '(', ')']).map(|word| word.trim_end_matches(['.', ':']));
    let mut terms: Vec<String> = Vec::new();
    for word in words.filter(|word| !word.is_empty()) {
        let word =
            SPELLINGS.iter().find(|(long, _)| *long == word).map_or(word, |(_, short)| short);
        match terms.last_mut() {
            Some(last) if UNITS.contains(&word) && last.parse::<f64>().is_ok() => {
                *last += &format!(" {word}")
            }
            _ => terms.push(word.to_owned()),
        }
    }
    terms
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(text: &str) -> Result<Summary, String> {
        let measured = "DJI drone X1 is 420 m NE (047°) of the site, 60 m up, heading S at 5 m/s.";
        faithful(text, &measured.parse().unwrap(), Some("X1"))
    }

    #[test]
    fn a_rewording_of_the_same_facts_is_used() {
        let text =
            "DJI drone X1 was seen 420 metres north-east of the site, flying south at 5 m/s.";
        assert_eq!(check(&format!(" \"{text}\"\n")).unwrap().as_str(), text);
    }

    #[test]
    fn anything_that_was_not_measured_is_refused() {
        for (text, why) in [
            ("Drone X1 is 42 m NE of the site.", "`42 m` was not"),
            ("Drone X1 is flying at 60 m/s.", "`60 m/s` was not"),
            ("Drone X1 is 420 m west of the site.", "`w` was not"),
            ("Drone X1 is a mavic.", "`mavic` was not"),
            ("Drone X1 is harmless.", "`harmless` was not"),
            ("There is no drone X1.", "`no` was not"),
            ("Drone X1 is 60 m NE of the site, 420 m up.", "order"),
            ("A drone is near the site.", "ID"),
            ("Drone X1 is near.\nIt is up.", "one sentence"),
            ("", "empty"),
        ] {
            assert!(check(text).unwrap_err().contains(why), "{text}");
        }
    }
}
