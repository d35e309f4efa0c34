//! Keeps secrets and people's whereabouts out of the support archive. A value is hidden unless its key is known to be harmless.

use serde_json::Value as Json;
use toml::Value;

const HIDDEN: &str = "(hidden)";
/// Shorter values would match all over the text.
const SHORTEST_SECRET: usize = 4;
const HARMLESS_KEYS: &str = "site_id node_id state_dir name kind encoding listen max_size deaf_after \
    file watch serial baud interface hci rtl_tcp tcp bands center rate format gain_db ppm learn threads channels";
/// Parts of the status that quote the cloud or say where something is.
const PRIVATE_STATUS_KEYS: [&str; 4] = ["drafts", "last_trouble", "position", "tracks"];

/// Knows the values that were hidden in a config.
pub(super) struct Redactor(Vec<String>);

impl Redactor {
    /// Also gives the config as it may be shown, which is without its comments.
    pub(super) fn of_config(text: &str) -> (Self, String) {
        let mut redactor = Self(Vec::new());
        let (table, _) = toml::de::DeTable::parse_recoverable(text);
        let table = serde::Deserialize::deserialize(toml::de::Deserializer::from(table));
        let mut config = Value::Table(table.unwrap_or_default());
        redactor.hide("", &mut config);
        redactor.0.retain(|secret| secret.len() >= SHORTEST_SECRET);
        redactor.0.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        (redactor, toml::to_string(&config).unwrap_or_default())
    }

    fn hide(&mut self, key: &str, value: &mut Value) {
        let is_harmless =
            HARMLESS_KEYS.split(' ').any(|known| known == key) || key.ends_with("_file");
        match value {
            Value::Table(table) => table.iter_mut().for_each(|(key, inner)| self.hide(key, inner)),
            Value::Array(items) => {
                let program = usize::from(key == "command");
                let key = if program == 1 { "argument" } else { key };
                items.iter_mut().skip(program).for_each(|item| self.hide(key, item));
            }
            Value::Boolean(_) => {}
            Value::String(text) if is_harmless && !text.contains(['@', '?']) => {}
            Value::Integer(_) | Value::Float(_) if is_harmless => {}
            Value::String(text) => {
                let shown = match (key, url::Url::parse(text), text.split_once(' ')) {
                    ("url", Ok(url), _) if url.has_host() && !url.path().contains('@') => {
                        self.0.extend(
                            url.password().into_iter().chain(url.query()).map(str::to_owned),
                        );
                        let address = &url[url::Position::BeforeHost..url::Position::AfterPort];
                        format!("{}://{address}", url.scheme())
                    }
                    ("command", _, None) => text.clone(),
                    ("command", _, Some((program, arguments))) => {
                        self.0.extend(shlex::split(arguments).into_iter().flatten());
                        format!("{program} {HIDDEN}")
                    }
                    _ => HIDDEN.to_owned(),
                };
                if shown != *text {
                    self.0.push(std::mem::replace(text, shown));
                }
            }
            _ => *value = HIDDEN.into(),
        }
    }

    /// `text` less the config's lines and hidden values, quoted input, and numbers exact enough to be a place.
    pub(super) fn text(&self, text: &str) -> String {
        let is_config_line = |line: &&str| {
            line.split_once(" | ").is_some_and(|(number, _)| number.trim().parse::<u32>().is_ok())
        };
        let clean = |line: &str| {
            let line =
                self.0.iter().fold(line.to_owned(), |line, secret| line.replace(secret, HIDDEN));
            let line = line
                .split_once('{')
                .map_or(line.clone(), |(before, _)| format!("{before}{HIDDEN}"));
            without_coordinates(&without_quoted(&without_quoted(&line, "\""), "`")) + "\n"
        };
        text.lines().filter(|line| !is_config_line(line)).map(clean).collect()
    }

    /// A status, with its texts cleaned likewise.
    pub(super) fn json(&self, status: &str) -> String {
        let mut status = serde_json::from_str(status).unwrap_or_default();
        self.clean(&mut status);
        format!("{status:#}\n")
    }

    fn clean(&self, value: &mut Json) {
        match value {
            Json::Object(fields) => {
                fields.retain(|key, _| !PRIVATE_STATUS_KEYS.contains(&key.as_str()));
                fields.values_mut().for_each(|inner| self.clean(inner));
            }
            Json::Array(items) => items.iter_mut().for_each(|item| self.clean(item)),
            Json::String(text) => *text = self.text(text).trim_end().to_owned(),
            _ => {}
        }
    }
}

/// A message quotes the value that it refuses. One with a digit in it may be an ID or a place.
fn without_quoted(line: &str, quote: &str) -> String {
    let pieces = line.split(quote).enumerate().map(|(index, piece)| {
        if index % 2 == 1 && piece.contains(|c: char| c.is_ascii_digit()) { HIDDEN } else { piece }
    });
    pieces.collect::<Vec<_>>().join(quote)
}

fn without_coordinates(line: &str) -> String {
    let is_in_number = |c: char| c.is_ascii_digit() || c == '.' || c == ':';
    let clean = |piece: &str| {
        let number = piece.trim_end_matches(|c| !is_in_number(c)).trim_end_matches(['.', ':']);
        let is_exact = number.split_once('.').is_some_and(|(_, decimals)| decimals.len() > 2);
        match is_exact && number.trim_start_matches(':').parse::<f64>().is_ok() {
            true => piece.replacen(number, HIDDEN, 1),
            false => piece.to_owned(),
        }
    };
    line.split_inclusive(|c| !is_in_number(c)).map(clean).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const CONFIG: &str = r#"
        site_id = "depot" # the wifi password is SECRET0
        [uplink]
        url = "mqtts://me:SECRET1@broker.example.com:8883/?sig=SECRET2"
        pasword = "SECRET3"
        [site]
        position = { lat = 51.98765, lon = 4.56789 }
        [[sensor]]
        kind = "lines"
        command = "curl -H 'Key: SECRET4' camera"
        [[sensor]]
        command = ["curl", "-u", "SECRET5"]
        oops = SECRET6
    "#;

    #[test]
    fn only_harmless_values_of_a_config_are_shown_even_if_it_is_broken() {
        let (_, shown) = Redactor::of_config(CONFIG);
        assert!(!shown.contains("SECRET") && !shown.contains("98765"), "{shown}");
        for kept in ["\"depot\"", "mqtts://broker.example.com:8883", "pasword", "\"lines\"", "curl"]
        {
            assert!(shown.contains(kept), "{kept} in {shown}");
        }
    }

    #[test]
    fn a_refused_value_is_hidden_and_its_key_is_kept() {
        let cleaned =
            Redactor(Vec::new()).text("`operator_id` cannot be used: `FIN87x`, \"52.1,4.3\"");
        assert_eq!(cleaned, "`operator_id` cannot be used: `(hidden)`, \"(hidden)\"\n");
    }

    #[test]
    fn no_damage_to_a_config_makes_it_panic() {
        let mut random = fastrand::Rng::with_seed(8);
        for _ in 0..500 {
            let mut chars: Vec<_> = CONFIG.chars().collect();
            for _ in 0..3 {
                let at = random.usize(..chars.len());
                chars[at] =
                    random.choice(['"', '\'', '[', '{', '=', '\n', '.', 'é', '\0', '7']).unwrap();
            }
            let text = String::from_iter(chars);
            let (redactor, shown) = Redactor::of_config(&text);
            assert!(shown.parse::<toml::Table>().is_ok(), "{shown}");
            redactor.text(&text);
        }
    }

    #[test]
    fn a_log_loses_secrets_quoted_input_and_places_but_keeps_times_and_addresses() {
        let log = "10:00:01.123456 127.0.0.1:1883 SECRET1 Key: SECRET4 at 51.98765,-4.56789. 1.5 s\n\
                   bad line {\"operator_id\":\"FIN87\"}\n   12 | oops = SECRET6";
        assert_eq!(
            Redactor::of_config(CONFIG).0.text(log),
            "10:00:01.123456 127.0.0.1:1883 (hidden) (hidden) at (hidden),-(hidden). 1.5 s\nbad line (hidden)\n"
        );
    }
}
