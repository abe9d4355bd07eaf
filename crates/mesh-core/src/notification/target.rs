//! Where notifications go. A target is a secret, so nothing here repeats it, in an error or for debugging.

use std::fmt;
use std::net::IpAddr;

use http::Uri;
use serde::{Deserialize, Serialize};

use crate::limits;
use crate::problem::{Code, Problem};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Target {
    Webhook {
        url: String,
        format: Format,
    },
    /// A shell line.
    Command(String),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Format {
    Json,
    Slack,
    Ntfy,
}

impl Target {
    /// Reads the values of `--notify`. One that is repeated counts once.
    pub fn parse_all(typed: &[String]) -> Result<Vec<Self>, Problem> {
        if typed.len() > limits::NOTIFY_TARGETS {
            let message = format!("{} targets are past the limit of {}", typed.len(), limits::NOTIFY_TARGETS);
            return Err(Problem::of(Code::Limit, message, "let one command pass the news on"));
        }

        let mut targets = Vec::new();
        for (index, text) in typed.iter().enumerate() {
            let target = Self::parse(text.trim(), &format!("target {} of --notify", index + 1))?;
            if !targets.contains(&target) {
                targets.push(target);
            }
        }
        Ok(targets)
    }

    /// `what` names it in an error.
    fn parse(text: &str, what: &str) -> Result<Self, Problem> {
        Problem::check_length(what, text, limits::NOTIFY_TARGET_BYTES)?;
        if text.is_empty() || text.contains('\0') {
            let hint = "give a URL or a command; `--no-notify` turns notifications off";
            return Err(Problem::usage(format!("{what} is empty, or holds a NUL"), hint));
        }

        let is_scheme = |word: &str| word.chars().all(|c| c.is_ascii_alphanumeric() || c == '+');
        match text.split_once("://") {
            Some((scheme, rest)) if is_scheme(scheme) => Self::webhook(&scheme.to_ascii_lowercase(), rest, what),
            _ if lacks_only_a_scheme(text) => Err(Problem::usage(
                format!("{what} looks like a URL with no scheme"),
                "begin a URL with https://, and a program's relative path with ./",
            )),
            _ => Ok(Self::Command(text.to_owned())),
        }
    }

    fn webhook(scheme: &str, rest: &str, what: &str) -> Result<Self, Problem> {
        let (stated, scheme) = match scheme.split_once('+') {
            Some(("json", scheme)) => (Some(Format::Json), scheme),
            Some(("slack", scheme)) => (Some(Format::Slack), scheme),
            Some(("ntfy", scheme)) => (Some(Format::Ntfy), scheme),
            _ => (None, scheme),
        };
        if !matches!(scheme, "http" | "https") {
            let hint = "begin it with https:// or http://, after an optional slack+, ntfy+ or json+";
            return Err(Problem::usage(format!("{what} has an unknown scheme"), hint));
        }

        let url = format!("{scheme}://{rest}");
        let invalid = || Problem::usage(format!("{what} is not a valid URL"), "write it like https://ntfy.sh/TOPIC");
        let host = host_of(&url).ok_or_else(invalid)?;
        let format = stated.unwrap_or(match host.as_str() {
            "hooks.slack.com" | "hooks.slack-gov.com" => Format::Slack,
            "ntfy.sh" => Format::Ntfy,
            _ => Format::Json,
        });
        Ok(Self::Webhook { url, format })
    }
}

/// Enough to tell targets apart. Some services put the secret into a subdomain, so that is left out too.
impl fmt::Display for Target {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self::Webhook { url, format } = self else { return out.write_str("a command") };
        let format = match format {
            Format::Json => "a JSON",
            Format::Slack => "a Slack",
            Format::Ntfy => "an ntfy",
        };
        let host = host_of(url).unwrap_or_default();
        let domain = match host.rmatch_indices('.').nth(1) {
            Some((dot, _)) if host.parse::<IpAddr>().is_err() => &host[dot + 1..],
            _ => &host,
        };
        write!(out, "{format} webhook at {domain}")
    }
}

impl fmt::Debug for Target {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}

/// `None` if the URL is not valid.
fn host_of(url: &str) -> Option<String> {
    let uri: Uri = url.parse().ok()?;
    let authority = uri.authority()?;
    // The library takes a port that is no number for none, and the request would go to the default one.
    let has_bad_port = authority.port().is_none() && !authority.as_str().ends_with(authority.host());
    (!authority.host().is_empty() && !has_bad_port).then(|| authority.host().to_ascii_lowercase())
}

/// As `ntfy.sh/topic` does, which would otherwise be run as a command.
fn lacks_only_a_scheme(text: &str) -> bool {
    let is_host = |word: &str| word.contains(['.', ':']) && word.starts_with(|c: char| c.is_ascii_alphanumeric());
    !text.contains(char::is_whitespace) && text.split_once('/').is_some_and(|(first, _)| is_host(first))
}
