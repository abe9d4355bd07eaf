//! The text of the hooks. Lines that a user adds after meshctl's part run, and get the hook's input.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use mesh_os::input;

/// The hooks that call meshctl.
pub(super) const OURS: [&str; 3] = ["pre-commit", "pre-push", "reference-transaction"];

pub(super) const SHEBANG: &str = "#!/bin/sh\n";
/// The first line of meshctl's part, in every release.
pub(super) const MARK: &str = "# Written by `meshctl setup git`, and removed by `meshctl setup git --remove`.";
const END: &str = "# The end of meshctl's part. Lines that you add below are kept.\n";

/// The earlier hook goes first, since a formatter may stage more files.
const RUN_PREVIOUS: &str = r#"if [ -x "$previous" ]; then "$previous" "$@" || exit; fi
"#;

const RUN_PREVIOUS_WITH_INPUT: &str = r#"input=$(cat)
replay() { [ -z "$input" ] || printf '%s\n' "$input"; }
if [ -x "$previous" ]; then replay | "$previous" "$@" || exit; fi
"#;

const RESTORE_INPUT: &str = r#"[ -z "$input" ] || exec <<INPUT
$input
INPUT
"#;

const CHECK_COMMIT: &str = r#"if command -v meshctl >/dev/null 2>&1; then meshctl git-hook pre-commit || exit
else echo "warning: meshctl is not on PATH, so claims were not checked" >&2; fi
"#;

const CHECK_PUSH: &str = r#"if command -v meshctl >/dev/null 2>&1; then replay | meshctl git-hook pre-push "$@" || exit
else echo "warning: meshctl is not on PATH, so claims were not checked" >&2; fi
"#;

/// No hook runs when a merge stops, but every merge begins by writing ORIG_HEAD.
const NOTE_MERGE: &str = r#"input=
case "$1 $GIT_REFLOG_ACTION" in "committed merge"* | "committed pull"*) input=$(cat) ;; esac
case "$input" in *" ORIG_HEAD"*) meshctl git-hook merge-opened </dev/null >/dev/null 2>&1 ;; esac
"#;

/// meshctl's part of a hook, given shell code that sets `previous` to the hook that it stands in for.
pub(super) fn our_part(hook: &str, find_previous: &str) -> String {
    let body = match hook {
        "pre-commit" => [RUN_PREVIOUS, CHECK_COMMIT].concat(),
        "pre-push" => [RUN_PREVIOUS_WITH_INPUT, CHECK_PUSH, RESTORE_INPUT].concat(),
        "reference-transaction" => [NOTE_MERGE, RESTORE_INPUT, RUN_PREVIOUS].concat(),
        _ => RUN_PREVIOUS.to_owned(),
    };
    [MARK, "\n", find_previous, &body, END].concat()
}

/// Only the lines that run the earlier hook.
pub(super) fn forwarding(hook: &str, find_previous: &str) -> String {
    match hook {
        "pre-push" => [find_previous, RUN_PREVIOUS_WITH_INPUT, RESTORE_INPUT].concat(),
        _ => [find_previous, RUN_PREVIOUS].concat(),
    }
}

pub(super) fn is_ours(path: &Path) -> bool {
    input::read_bytes(path).is_ok_and(|content| String::from_utf8_lossy(&content).contains(MARK))
}

pub(super) fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.permissions().mode() & 0o100 != 0)
}
