//! Follows a worker's output, which may be any client's events or any program's plain text.

use std::collections::{BTreeSet, VecDeque};

use mesh_core::text::clip;
use mesh_core::usage_limit::{self, Kind, Limit, Reset};
use serde_json::Value;

use super::{claude, codex, gemini};

/// `EX_TEMPFAIL`, by which any worker can report a limit.
const LIMIT_EXIT_CODE: u8 = 75;

/// In characters, leaving room for an ellipsis.
const LONGEST_LAST_WORDS: usize = 999;
const LONGEST_LOG_ENTRY: usize = 16_000;
const LONGEST_TOOL_LINE: usize = 200;
const LONGEST_NAME: usize = 128;
const LONGEST_DOCUMENT_BYTES: usize = 1 << 20;
const LAST_LINES: usize = 5;
const MOST_DENIED_TOOLS: usize = 20;
const MOST_HOOK_REFUSALS: usize = 1_000;

/// What a client's event says, whichever client it is.
pub(super) enum Event {
    Conversation(String),
    /// A whole message of the model's.
    Said(String),
    /// The next piece of a message.
    Saying(String),
    ToolCall {
        tool: String,
        subject: String,
    },
    Denied {
        tool: String,
        call: Option<String>,
    },
    RefusedByHook {
        call: String,
        reason: String,
    },
    /// A remark of the client's own.
    Notice(String),
    Cost(f64),
    OverBudget,
    /// The client may still try again.
    Failed {
        message: String,
        limit: Option<Limit>,
    },
    /// The exit code will tell what kind of failure that was.
    StatusIsExitCode,
    /// The turn ended well, with its final message if the event repeats that.
    Finished(String),
}

impl Event {
    /// A call, described by the argument that says most about it.
    pub fn tool_call(tool: &str, input: &Value) -> Self {
        const SUBJECTS: [&str; 7] = ["command", "file_path", "pattern", "path", "url", "title", "description"];

        let subject = SUBJECTS.iter().find_map(|field| input[field].as_str()).unwrap_or_default();
        Self::ToolCall { tool: tool.to_owned(), subject: subject.to_owned() }
    }
}

/// A field's text, or none if it is absent.
pub(super) fn text(field: &Value) -> String {
    field.as_str().unwrap_or_default().to_owned()
}

pub(super) fn items(field: &Value) -> &[Value] {
    field.as_array().map_or(&[], Vec::as_slice)
}

/// An error that the model has not answered since.
struct Failure {
    message: String,
    limit: Option<Limit>,
    status_is_exit_code: bool,
}

/// What is known about one run of a worker.
#[derive(Default)]
pub(in crate::tasks) struct Transcript {
    conversation: Option<String>,
    cost_usd: Option<f64>,
    has_answered: bool,
    is_over_budget: bool,
    last_message: String,
    /// The pieces of a message that are not in the log yet.
    partial_message: String,
    failure: Option<Failure>,
    denied_tools: BTreeSet<String>,
    calls_refused_by_hooks: BTreeSet<String>,
    last_lines: VecDeque<String>,
    /// A client's message in plain text that nothing of substance has followed.
    printed_limit: Option<Limit>,
    /// The lines so far of what may be an indented JSON document.
    document: Option<String>,
}

impl Transcript {
    /// Takes the next line of standard output or error, and returns what the log should show for it.
    ///
    /// That is the worker's own text: it may have several lines, and is not escaped.
    pub fn read_line(&mut self, line: &str) -> Option<String> {
        let Some(events) = events_in(line) else {
            self.read_plain(line.trim_end());
            return Some(line.to_owned());
        };

        let entries: Vec<String> = events.into_iter().flat_map(|event| self.record(event)).collect();
        (!entries.is_empty()).then(|| clip(&entries.join("\n"), LONGEST_LOG_ENTRY).into_owned())
    }

    /// What to resume. `None` unless the model answered in this run, since Gemini CLI saves nothing before that.
    ///
    /// After a limit, the conversation that this run resumed is still there.
    pub fn conversation(&self) -> Option<&str> {
        self.conversation.as_deref().filter(|_| self.has_answered)
    }

    /// Whether the client did not find the conversation that it was to resume. The work needs a fresh one.
    pub fn has_lost_conversation(&self) -> bool {
        let complaints = [claude::NO_CONVERSATION, codex::NO_CONVERSATION, gemini::NO_CONVERSATION];
        let complains = |line: &String| complaints.iter().any(|complaint| line.starts_with(complaint));
        !self.has_answered && self.last_lines.iter().any(complains)
    }

    /// The cost of the whole conversation, with the runs before a resume. Claude Code alone reports it, as it ends.
    pub fn cost_usd(&self) -> Option<f64> {
        self.cost_usd
    }

    /// The error that ended the run, or else the final message, or else the last few lines.
    pub fn last_words(&self) -> String {
        let error = self.failure.as_ref().map_or("", |failure| &failure.message);
        let mut messages = [error, &self.partial_message, &self.last_message].into_iter().map(str::trim);
        if let Some(message) = messages.find(|message| !message.is_empty()) {
            return clip(message, LONGEST_LAST_WORDS).into_owned();
        }

        let lines = Vec::from_iter(self.last_lines.iter().map(String::as_str)).join("\n");
        let surplus = lines.chars().count().saturating_sub(LONGEST_LAST_WORDS + 1);
        lines.chars().skip(surplus).collect()
    }

    /// The names of the tools that the client refused for lack of permission, sorted.
    pub fn denied_tools(&self) -> Vec<String> {
        self.denied_tools.iter().cloned().collect()
    }

    /// Whether the model answered at least once. Plain text never shows that.
    pub fn has_answered(&self) -> bool {
        self.has_answered
    }

    pub fn is_over_budget(&self) -> bool {
        self.is_over_budget
    }

    /// The limit on which the run ended. A client that was stopped while it retried has ended on one too.
    pub fn limit(&self, exit_code: u8) -> Option<Limit> {
        let reported = self.failure.as_ref().and_then(|failure| {
            let kind = gemini::kind_of_exit(exit_code).filter(|_| failure.status_is_exit_code);
            failure.limit.clone().or_else(|| Some(Limit::new(kind?, &failure.message)))
        });
        let declared = || (exit_code == LIMIT_EXIT_CODE).then(|| self.declared_limit());
        reported.or_else(|| self.printed_limit.clone()).or_else(declared)
    }

    fn declared_limit(&self) -> Limit {
        let words = self.last_words();
        let unexplained = format!("the worker exited with code {LIMIT_EXIT_CODE}");
        let message = words.lines().last().unwrap_or(&unexplained);
        usage_limit::read(&words).unwrap_or_else(|| Limit::new(Kind::Usage, message))
    }

    fn read_plain(&mut self, line: &str) {
        if line.is_empty() {
            return;
        }
        if self.last_lines.len() == LAST_LINES {
            self.last_lines.pop_front();
        }
        self.last_lines.push_back(clip(line, LONGEST_LAST_WORDS).into_owned());

        if let Some(tool) = codex::denied_tool(line).or_else(|| gemini::denied_tool(line)) {
            self.deny(tool);
        }
        if !codex::is_epilogue(line) && !gemini::is_epilogue(line) {
            self.printed_limit = usage_limit::read(line);
        }
        self.collect_document(line);
    }

    /// The document's lines have gone to the log already, since they could have been any program's.
    fn collect_document(&mut self, line: &str) {
        if line == "{" {
            self.document = Some(String::new());
        }
        let Some(mut document) = self.document.take() else { return };
        if document.len() + line.len() > LONGEST_DOCUMENT_BYTES {
            return;
        }

        document.push_str(line);
        if line != "}" {
            self.document = Some(document);
            return;
        }
        for event in events_in(&document).unwrap_or_default() {
            self.record(event);
        }
    }

    /// Returns the entries for the log.
    fn record(&mut self, event: Event) -> Vec<String> {
        let mut entries = Vec::new();

        let goes_on = matches!(event, Event::Saying(_)) && self.partial_message.len() < LONGEST_LOG_ENTRY / 2;
        if !goes_on && !self.partial_message.is_empty() {
            self.last_message = std::mem::take(&mut self.partial_message);
            entries.push(self.last_message.clone());
        }

        if matches!(event, Event::Said(_) | Event::Saying(_) | Event::ToolCall { .. } | Event::Finished(_)) {
            self.has_answered = true;
            self.failure = None;
            self.printed_limit = None;
        }

        entries.extend(self.apply(event).filter(|entry| !entry.is_empty()));
        entries
    }

    fn apply(&mut self, event: Event) -> Option<String> {
        match event {
            Event::Said(message) | Event::Finished(message) => return self.say(&message),
            Event::Notice(notice) => return Some(notice),
            Event::ToolCall { tool, subject } => return Some(one_line(&format!("> {tool} {subject}"))),
            Event::Failed { message, limit } => return self.fail(&message, limit),
            Event::Denied { tool, call } => {
                let is_denial = call.is_none_or(|call| !self.calls_refused_by_hooks.contains(&call));
                return (is_denial && self.deny(&tool)).then(|| one_line(&format!("denied: {tool}")));
            }
            Event::RefusedByHook { call, reason } => {
                if self.calls_refused_by_hooks.len() < MOST_HOOK_REFUSALS && call.len() <= LONGEST_NAME {
                    self.calls_refused_by_hooks.insert(call);
                }
                return Some(one_line(&reason));
            }
            Event::Saying(piece) => self.partial_message.push_str(&clip(&piece, LONGEST_LOG_ENTRY)),
            Event::Conversation(id) if is_conversation_id(&id) => self.conversation = Some(id),
            Event::Cost(dollars) if dollars >= 0.0 => self.cost_usd = Some(dollars),
            Event::Conversation(_) | Event::Cost(_) => {}
            Event::OverBudget => self.is_over_budget = true,
            Event::StatusIsExitCode => self.failure.iter_mut().for_each(|failure| failure.status_is_exit_code = true),
        }
        None
    }

    /// Returns the message, unless it only repeats the last.
    fn say(&mut self, message: &str) -> Option<String> {
        let message = clip(message, LONGEST_LOG_ENTRY);
        if message.is_empty() || message == self.last_message {
            return None;
        }
        self.last_message = message.into_owned();
        Some(self.last_message.clone())
    }

    /// Returns the message, unless it only repeats the last.
    fn fail(&mut self, message: &str, limit: Option<Limit>) -> Option<String> {
        let message = clip(message, LONGEST_LOG_ENTRY).into_owned();
        let earlier = self.failure.take();
        let is_repeat = earlier.as_ref().is_some_and(|earlier| earlier.message == message);

        // Claude Code gives the exact second in one event, and its own words in the next.
        let instant = earlier.and_then(|earlier| earlier.limit?.reset).filter(|reset| matches!(reset, Reset::At(_)));
        let limit = limit.map(|limit| limit.with_reset(instant));

        self.failure = Some(Failure { message: message.clone(), limit, status_is_exit_code: false });
        (!is_repeat).then_some(message)
    }

    /// Returns whether the tool is new to the list.
    fn deny(&mut self, tool: &str) -> bool {
        self.denied_tools.len() < MOST_DENIED_TOOLS && self.denied_tools.insert(clip(tool, LONGEST_NAME).into_owned())
    }
}

/// `None` unless `json` is a client's event, or a list of them.
fn events_in(json: &str) -> Option<Vec<Event>> {
    let read = |event: &Value| claude::read(event).or_else(|| codex::read(event)).or_else(|| gemini::read(event));
    match serde_json::from_str(json).ok()? {
        Value::Array(list) if !list.is_empty() => {
            let each: Option<Vec<Vec<Event>>> = list.iter().map(read).collect();
            Some(each?.into_iter().flatten().collect())
        }
        event => read(&event),
    }
}

/// The id goes back to the client as an argument.
fn is_conversation_id(id: &str) -> bool {
    let is_plain = id.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_');
    is_plain && id.len() <= LONGEST_NAME && id.starts_with(char::is_alphanumeric)
}

fn one_line(text: &str) -> String {
    let words: Vec<&str> = text.split_whitespace().take(LONGEST_TOOL_LINE).collect();
    clip(&words.join(" "), LONGEST_TOOL_LINE).into_owned()
}
