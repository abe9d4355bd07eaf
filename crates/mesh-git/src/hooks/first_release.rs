//! The hooks as the first release wrote them, byte for byte. They are needed to tell which lines a user has added to
//! such a hook.

use super::script::MARK;

const PRE_COMMIT: &str = r#"if [ -x "$previous" ]; then "$previous" "$@" || exit; fi
command -v meshctl >/dev/null 2>&1 || { echo "warning: meshctl is not on PATH, so claims were not checked" >&2; exit 0; }
exec meshctl git-hook pre-commit
"#;

const PRE_PUSH: &str = r#"input=$(cat)
replay() { [ -z "$input" ] || printf '%s\n' "$input"; }
if [ -x "$previous" ]; then replay | "$previous" "$@" || exit; fi
command -v meshctl >/dev/null 2>&1 || { echo "warning: meshctl is not on PATH, so claims were not checked" >&2; exit 0; }
replay | meshctl git-hook pre-push "$@"
"#;

const REFERENCE_TRANSACTION: &str = r#"case "$1 $GIT_REFLOG_ACTION" in
"committed merge"* | "committed pull"*) ;;
*) [ -x "$previous" ] && exec "$previous" "$@"; exit 0 ;;
esac
input=$(cat)
case "$input" in *" ORIG_HEAD"*) meshctl git-hook merge-opened </dev/null >/dev/null 2>&1 ;; esac
if [ -x "$previous" ]; then printf '%s\n' "$input" | "$previous" "$@"; fi
"#;

const FORWARD: &str = r#"if [ -x "$previous" ]; then exec "$previous" "$@"; fi
"#;

pub(super) fn our_part(hook: &str, find_previous: &str) -> String {
    let body = match hook {
        "pre-commit" => PRE_COMMIT,
        "pre-push" => PRE_PUSH,
        "reference-transaction" => REFERENCE_TRANSACTION,
        _ => FORWARD,
    };
    [MARK, "\n", find_previous, body].concat()
}
