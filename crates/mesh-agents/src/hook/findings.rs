//! What the hook finds by itself, and how the node's memory keeps it from being said twice.

use std::collections::BTreeMap;

use mesh_proto::{Objection, ReportRequest};

/// Something to say once.
pub struct Note {
    /// It is said if the session has yet to hear of one of these.
    pub keys: Vec<String>,
    pub text: String,
}

#[derive(Default)]
pub struct Findings {
    /// Reasons to refuse the tool, however often it is tried.
    pub refusals: Vec<String>,
    /// Reasons to refuse it the first time.
    pub stops: Vec<Note>,
    pub warnings: Vec<Note>,
    /// Keys that count as heard from now on, since something graver says it all.
    pub covered: Vec<String>,
    /// What to add to the node's warning with each key.
    pub remarks: BTreeMap<String, String>,
    /// The digests of the lines that the tool adds.
    pub written_lines: Vec<u64>,
}

impl Note {
    pub fn new(key: String, text: String) -> Self {
        Self { keys: vec![key], text }
    }

    /// One that is known by its own words.
    pub fn plain(text: String) -> Self {
        Self::new(text.clone(), text)
    }
}

impl Findings {
    /// Adds a reason to stop once, or only to warn if the repository has turned stops off.
    pub fn stop(&mut self, note: Note, is_stopping: bool) {
        if is_stopping { &mut self.stops } else { &mut self.warnings }.push(note);
    }

    pub fn add_to(&self, request: &mut ReportRequest) {
        let keys = |notes: &[Note]| notes.iter().flat_map(|note| note.keys.clone()).collect::<Vec<_>>();
        request.is_refused |= !self.refusals.is_empty();
        request.stop_once = keys(&self.stops);
        request.warn_once.extend(keys(&self.warnings).into_iter().chain(self.covered.iter().cloned()));
        request.written_lines.clone_from(&self.written_lines);
    }

    /// Whether something graver has said what `objection` would.
    pub fn covers(&self, objection: &Objection) -> bool {
        !objection.refuses && self.covered.contains(&objection.told_key())
    }
}

/// The texts of those `notes` that are news, given the keys that the node found to be.
pub fn news(notes: &[Note], unheard: &[String]) -> Vec<String> {
    let is_news = |note: &&Note| note.keys.iter().any(|key| unheard.contains(key));
    notes.iter().filter(is_news).map(|note| note.text.clone()).collect()
}
