//! `meshctl hook`: one event in, one answer out. Only a refused edit blocks; any fault lets the action through.

mod aftermath;
mod edits;
pub(crate) mod event;
mod findings;
mod lines;
mod request;
mod rules;
pub mod scan;
mod tools;
mod wipes;
mod wording;
mod worktree;

use std::io::{Write, stderr, stdout};
use std::sync::{Arc, Once};
use std::time::{Duration, Instant};

use mesh_client::Options;
use mesh_core::text::{clip, printable};
use serde_json::Value;

use self::event::{Answer, Event};
use crate::AgentClient;
use crate::clients::event_name;
pub use crate::deprecated::hook::*;

/// With the watchdog's grace and the process's own start, an event stays within a second.
const TIMEOUT: Duration = Duration::from_millis(800);
/// A briefing may have to start the node and read the repository first.
const BRIEFING_TIMEOUT: Duration = Duration::from_secs(3);
const WATCHDOG_GRACE: Duration = Duration::from_millis(60);

/// Answers the event in `input` on standard output. `options.timeout` replaces the usual timeout.
///
/// If something hangs past that, or panics, this ends the process, with success.
pub fn serve(client: AgentClient, input: &[u8], options: Options) {
    let began = Instant::now();
    let input = match parse(input) {
        Ok(input) => input,
        Err(cause) => return Responder::new(client, &Value::Null, None).fail_open(&cause),
    };
    let event = match client.or_sender_of(&input).read(&input) {
        Ok(event) => event,
        Err(cause) => return Responder::new(client, &input, None).fail_open(&cause),
    };
    let responder = Arc::new(Responder::new(client, &input, Some(&event)));
    let usual = if event.opens_a_context() { BRIEFING_TIMEOUT } else { TIMEOUT };
    let deadline = began + options.timeout.unwrap_or(usual).min(Duration::from_secs(3_600));
    let watched = responder.clone();
    let watchdog = std::thread::Builder::new().spawn(move || {
        std::thread::sleep((deadline + WATCHDOG_GRACE).saturating_duration_since(Instant::now()));
        watched.fail_open("it ran out of time");
        std::process::exit(0);
    });
    if let Err(error) = watchdog {
        tracing::warn!(%error, "no thread ends this hook if it hangs");
    }
    fail_open_on_panic(responder.clone());
    if let Err(problem) = rules::apply(&event, options, deadline, |answer| responder.respond(answer)) {
        responder.fail_open(&format!("{}; {}", problem.message, problem.hint));
    }
}

/// Lets the event in `input` through unchecked, because the hook's own command line is wrong.
pub fn fail_open(client: Option<AgentClient>, input: &[u8], cause: &str) {
    Responder::new(client.unwrap_or(AgentClient::Claude), &parse(input).unwrap_or_default(), None).fail_open(cause);
}

fn parse(input: &[u8]) -> Result<Value, String> {
    let text = String::from_utf8_lossy(input);
    serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| format!("the event is not JSON: {error}"))
}

fn fail_open_on_panic(responder: Arc<Responder>) {
    std::panic::set_hook(Box::new(move |panic| {
        responder.fail_open(&format!("it {panic}, which is a bug in meshctl"));
        std::process::exit(0);
    }));
}

/// Prints exactly one answer: the hook's own, or that of the timeout or panic handler, whichever comes first.
struct Responder {
    client: AgentClient,
    event: String,
    /// Whether to show a fault to the user. That is only done for edits and session starts, or it would repeat at every
    /// tool call.
    reports_faults: bool,
    carries_context: bool,
    once: Once,
}

impl Responder {
    fn new(client: AgentClient, input: &Value, event: Option<&Event>) -> Self {
        Self {
            client: client.or_sender_of(input),
            event: event_name(input).into(),
            reports_faults: event.is_none_or(|event| event.opens_a_context() || event.is_before_an_edit()),
            carries_context: event.is_some_and(|event| event.carries_context),
            once: Once::new(),
        }
    }

    /// Returns whether the client was given this answer.
    fn respond(&self, answer: &Answer) -> bool {
        let mut is_sent = false;
        self.once.call_once_force(|_| {
            let output = self.client.adapter().write(&self.event, answer);
            is_sent = output.is_none_or(|output| stdout().write_all(format!("{output}\n").as_bytes()).is_ok());
        });
        is_sent
    }

    /// Lets the action through unchecked, and says why.
    fn fail_open(&self, cause: &str) {
        let text = format!("meshctl checked nothing and let this through: {}", printable(&clip(cause, 500)));
        let if_told = |is_told: bool| if is_told && self.reports_faults { text.clone() } else { String::new() };
        if self.respond(&Answer { context: if_told(self.carries_context), notice: if_told(true), ..Answer::default() })
        {
            drop(writeln!(stderr(), "{text}"));
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_panic_is_reported_and_lets_the_action_through() {
        use super::*;
        // It ends its process, so the test runs itself in another.
        if std::env::var_os("PANIC_NOW").is_some() {
            fail_open_on_panic(Arc::new(Responder::new(AgentClient::Claude, &Value::Null, None)));
            panic!("on purpose");
        }
        let mut itself = std::process::Command::new(std::env::current_exe().unwrap());
        let ran = itself.arg("a_panic_is_reported").env_clear().env("PANIC_NOW", "1").output().unwrap();
        assert!(ran.status.success());
        assert!(String::from_utf8_lossy(&ran.stdout).contains("on purpose, which is a bug in meshctl"), "{ran:?}");
    }
}
