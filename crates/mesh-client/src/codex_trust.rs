//! Whether Codex will run meshctl's hooks. It skips each one, without a word when not interactive, until its user trusts it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use mesh_core::text::count;
use mesh_git::Repo;
use mesh_proto::Check;
use serde_json::Value;
use toml_edit::{DocumentMut, Item};

use mesh_os::input;

use crate::client::variable;

const NAME: &str = "codex hooks";
const HOOKS_FILE: &str = "hooks.json";

/// One check for each file that gives Codex meshctl's hooks: the user's, and the repository's.
pub(crate) fn check(repo: Option<&Repo>) -> Vec<Check> {
    let Some(home) = std::env::home_dir() else { return Vec::new() };
    let folder = home.join(variable("CODEX_HOME").unwrap_or_else(|| ".codex".into()));
    // A repository may carry the hooks for teammates, where this user has no Codex.
    if !folder.is_dir() {
        return Vec::new();
    }

    let settings_file = folder.join("config.toml");
    let settings = match input::read_text(&settings_file) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(DocumentMut::new()),
        Err(error) => Err(error.to_string()),
        Ok(text) => text.parse().map_err(|error: toml_edit::TomlError| error.message().to_owned()),
    };

    let project = repo.map(|repo| main_checkout(repo).join(".codex"));
    let files: BTreeSet<PathBuf> = [folder].into_iter().chain(project).map(|folder| folder.join(HOOKS_FILE)).collect();
    let check_file = |file: &PathBuf| {
        let hooks = our_hooks(file).filter(|hooks| !hooks.is_empty())?;
        Some(match &settings {
            Ok(settings) => check_trust(file, &hooks, settings),
            Err(cause) => {
                let detail = format!("{} says which are trusted, and cannot be read: {cause}", settings_file.display());
                Check::warning(NAME, detail, "correct that file")
            }
        })
    };
    files.iter().filter_map(check_file).collect()
}

/// Codex takes a linked worktree's hooks from there too.
fn main_checkout(repo: &Repo) -> &Path {
    repo.common_dir().parent().filter(|_| repo.is_linked_worktree()).unwrap_or(repo.root())
}

fn check_trust(file: &Path, hooks: &[String], settings: &DocumentMut) -> Check {
    let states = settings.get("hooks").and_then(|hooks| hooks.get("state")).and_then(Item::as_table_like);
    let state_of = |hook: &String| {
        let is_this_file = |named: &str| same_file(Path::new(named), file);
        let mut all = states?.iter();
        all.find(|(key, _)| key.strip_suffix(hook.as_str()).is_some_and(is_this_file)).map(|(_, state)| state)
    };
    let will_run = |state: &Item| {
        state.get("trusted_hash").is_some() && state.get("enabled").and_then(Item::as_bool) != Some(false)
    };

    let file = file.display();
    match hooks.iter().filter(|hook| !state_of(hook).is_some_and(will_run)).count() {
        0 => Check::ok(NAME, format!("those in {file} have been trusted")),
        skipped => Check::warning(
            NAME,
            format!(
                "Codex skips {} in {file} as not trusted or turned off, so its edits may go unchecked",
                count(skipped, "hook")
            ),
            "start Codex here, trust the folder, then trust and turn on meshctl's hooks in /hooks",
        ),
    }
}

/// How Codex names each of meshctl's hooks after the file's path, such as `:pre_tool_use:0:0`.
///
/// `None` for a file that is absent or is not JSON. The check of the safeguards reports hooks that have gone.
fn our_hooks(file: &Path) -> Option<Vec<String>> {
    let text = input::read_text(file).ok()?;
    let document: Value = serde_json::from_str(text.trim_start_matches('\u{feff}')).ok()?;

    let mut names = Vec::new();
    for (event, groups) in document["hooks"].as_object()? {
        for (group_index, group) in groups.as_array().into_iter().flatten().enumerate() {
            for (index, handler) in group["hooks"].as_array().into_iter().flatten().enumerate() {
                if handler["command"].as_str().is_some_and(|command| command.contains("meshctl hook")) {
                    names.push(format!(":{}:{group_index}:{index}", snake_case(event)));
                }
            }
        }
    }
    Some(names)
}

fn snake_case(event: &str) -> String {
    let mut name = String::new();
    for letter in event.chars() {
        if letter.is_ascii_uppercase() && !name.is_empty() {
            name.push('_');
        }
        name.push(letter.to_ascii_lowercase());
    }
    name
}

fn same_file(one: &Path, other: &Path) -> bool {
    matches!((one.canonicalize(), other.canonicalize()), (Ok(one), Ok(other)) if one == other)
}
