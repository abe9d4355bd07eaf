//! Takes secrets and users' own words out of a bundle's text. In doubt it removes too much.

use std::cmp::Reverse;

use serde_json::Value;

const REDACTED: &str = "[redacted]";
/// Shorter values, such as `1` or `xterm`, would match ordinary words and numbers.
const MIN_VALUE_BYTES: usize = 8;
/// A run of this many letters and digits is taken for a key or a token. An invite's secret has 32 in hexadecimal.
const MIN_TOKEN_BYTES: usize = 32;

pub(super) struct Redactor {
    /// Names and values, the longest value first, so that a path is replaced before its parent.
    variables: Vec<(String, String)>,
}

impl Redactor {
    pub fn new(variables: impl Iterator<Item = (String, String)>) -> Self {
        let mut variables: Vec<_> = variables.filter(|(_, value)| value.len() >= MIN_VALUE_BYTES).collect();
        variables.sort_by_key(|(_, value)| Reverse(value.len()));
        Self { variables }
    }

    /// Redacts every string in `json`.
    pub fn redact_json(&self, json: &mut Value) {
        match json {
            Value::String(text) => *text = self.redact(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.redact_json(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.redact_json(field)),
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }

    fn redact(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for (name, value) in &self.variables {
            if text.contains(value) {
                text = text.replace(value, &format!("${name}"));
            }
        }
        without_tokens(&without_url_credentials(&text))
    }
}

fn without_tokens(text: &str) -> String {
    let is_separator = |c: char| !c.is_ascii_alphanumeric();
    let mut kept = String::with_capacity(text.len());
    for piece in text.split_inclusive(is_separator) {
        let word = piece.trim_end_matches(is_separator);
        kept += if word.len() >= MIN_TOKEN_BYTES { REDACTED } else { word };
        kept += &piece[word.len()..];
    }
    kept
}

/// Git's errors may quote a remote such as `https://user:password@host/repo`.
fn without_url_credentials(text: &str) -> String {
    let mut pieces = text.split("://");
    let mut kept = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let authority = piece.split(['/', ' ']).next().unwrap_or_default();
        match authority.rfind('@') {
            Some(at) => kept += &format!("://{REDACTED}{}", &piece[at..]),
            None => kept += &format!("://{piece}"),
        }
    }
    kept
}

/// Cuts what a user wrote from a log line of the form `TIME LEVEL TARGET: MESSAGE`.
///
/// The node logs mesh-wide events at INFO. Their text puts an intent, a note or a reason after its first colon.
pub(super) fn without_user_text(line: &str) -> String {
    let parts: Vec<&str> = line.splitn(3, ": ").collect();
    match parts[..] {
        [header, event, _] if header.split_whitespace().nth(1) == Some("INFO") => {
            format!("{header}: {event}: {REDACTED}")
        }
        _ => line.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn redact(text: &str) -> String {
        let variables = [("HOME", "/home/ada"), ("MESH_HOME", "/home/ada/mesh"), ("SHLVL", "1")];
        Redactor::new(variables.into_iter().map(|(name, value)| (name.into(), value.into()))).redact(text)
    }

    #[test]
    fn a_value_becomes_its_name_unless_it_is_short() {
        assert_eq!(redact("1 log in /home/ada/mesh/logs, /home/ada/src"), "1 log in $MESH_HOME/logs, $HOME/src");
    }

    #[test]
    fn tokens_and_passwords_go_and_the_text_around_them_stays() {
        let token = "a1".repeat(16);
        assert_eq!(redact(&format!("é{token}é, claim k3f9a0bc {token}")), "é[redacted]é, claim k3f9a0bc [redacted]");
        assert_eq!(redact("https://ada:p@ss@host/a@b, ssh://host/c"), "https://[redacted]@host/a@b, ssh://host/c");
    }

    #[test]
    fn an_event_loses_its_note_and_a_warning_keeps_its_cause() {
        let event = "12:00Z  INFO mesh_node: seat db was handed over by a@b";
        assert_eq!(without_user_text(&format!("{event}: key: x (claim k)")), format!("{event}: [redacted]"));

        let warning = "12:00Z  WARN mesh_net: mDNS is off: no interface";
        assert_eq!(without_user_text(warning), warning);
    }
}
