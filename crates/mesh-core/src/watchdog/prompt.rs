//! Whether a terminal shows an empty prompt. In doubt it does not, since typing there could send a person's draft.

/// What agent clients draw at the start of their input line.
const MARKERS: [char; 5] = ['>', '❯', '›', '▌', '→'];
const SHELL_MARKERS: [char; 3] = ['$', '#', '%'];
/// Hints that a client shows in a colour of its own rather than dim.
const PLACEHOLDERS: [&str; 1] = ["Type your message or @path/to/file"];

/// `screen` is as `tmux capture-pane -e` prints it, and `cursor` its column and row where it is shown.
pub fn is_empty(screen: &str, cursor: Option<(usize, usize)>) -> bool {
    let lines = solid_lines(screen);
    let unframed = |line: &str| line.trim_matches(|c: char| c.is_whitespace() || "│┃".contains(c)).to_owned();
    let lines: Vec<_> = lines.iter().map(|line| unframed(line)).collect();
    // Some clients hide the cursor and draw their own.
    let drawn = || lines.iter().rposition(|line| line.starts_with(MARKERS));
    let Some((row, line)) = cursor.map(|(_, row)| row).or_else(drawn).and_then(|row| Some((row, lines.get(row)?)))
    else {
        return false;
    };
    let line = PLACEHOLDERS.iter().find_map(|hint| line.strip_suffix(hint)).unwrap_or(line).trim_end();
    let is_marker = |c: char| MARKERS.contains(&c) || SHELL_MARKERS.contains(&c);
    let is_bare = match line.strip_suffix(is_marker) {
        Some(label) => !label.contains(|c: char| c.is_whitespace() || is_marker(c)),
        None => line.is_empty() && cursor.is_some_and(|(column, _)| column == 0),
    };
    // A draft may begin with empty lines, so nothing may follow before the frame of the input ends.
    let is_rule = |line: &&String| line.starts_with(|c| ('\u{2500}'..='\u{259f}').contains(&c));
    let below = &lines[row + 1..];
    let frame = below.iter().position(|line| is_rule(&line)).unwrap_or(1).min(below.len());
    is_bare && below[..frame].iter().all(String::is_empty)
}

/// Each line without its escapes, and without dim text, which is how clients show a hint in an empty prompt.
fn solid_lines(screen: &str) -> Vec<String> {
    let mut solid = String::new();
    let mut is_dim = false;
    let mut is_inverse = false;
    let mut drawn_cursor = None;
    let mut pieces = screen.split('\x1b');
    solid += pieces.next().unwrap_or_default();
    for piece in pieces {
        let (codes, text) = piece.strip_prefix('[').and_then(|piece| piece.split_once('m')).unwrap_or(("-", piece));
        let mut codes = codes.split(';');
        while let Some(code) = codes.next() {
            match code {
                "" | "0" => (is_dim, is_inverse) = (false, false),
                "2" | "22" => is_dim = code == "2",
                "7" | "27" => is_inverse = code == "7",
                "38" | "48" | "58" => {
                    let operands = if codes.next() == Some("2") { 3 } else { 1 };
                    codes.nth(operands - 1);
                }
                _ => {}
            }
        }
        if text.is_empty() {
            continue;
        }
        // A drawn cursor covers the first letter of the hint.
        let covered =
            std::mem::replace(&mut drawn_cursor, (is_inverse && text.chars().count() == 1).then_some(solid.len()));
        if is_dim {
            solid.truncate(covered.filter(|_| !text.starts_with('\n')).unwrap_or(solid.len()));
            solid.extend(
                text.chars().filter(|c| *c == '\n' || MARKERS.contains(c) || ('\u{2500}'..='\u{259f}').contains(c)),
            );
        } else {
            solid += text;
        }
    }
    solid.lines().map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bare_prompt_or_one_with_only_a_hint_is_empty() {
        for (screen, cursor) in [
            ("> earlier\nan answer\n> \n\n", Some((2, 2))),
            ("agent> \n", Some((7, 0))),
            ("output\n\n", Some((0, 1))),
            ("> earlier\n────\n❯ \x1b[7m \x1b[0m\n────\n  ? for shortcuts\n", None),
            ("│ > \x1b[7mT\x1b[0;2mry \"fix the tests\"\x1b[0m │\n╰──╯\n", None),
            ("› \x1b[2mExplain this code\x1b[22m\n\n  100% context left\n", Some((2, 0))),
            ("│ >   \x1b[38;2;9;9;9mType your message or @path/to/file │\n╰──╯\n", None),
        ] {
            assert!(is_empty(screen, cursor), "{screen:?}");
        }
    }

    #[test]
    fn a_draft_a_menu_or_an_unknown_screen_is_not() {
        for (screen, cursor) in [
            ("> half a thou\n", Some((13, 0))),
            ("> half a thought\n", Some((2, 0))),
            ("> compare a >\n", Some((13, 0))),
            ("> >\n", Some((3, 0))),
            ("> first line\n  \n", Some((2, 1))),
            ("❯ \n  \n  third line\n────\n", None),
            ("❯ \x1b[38;5;2mgreen\x1b[0m\n", None),
            ("❯ \x1b[38;2;2;2;2mgrey\n", None),
            ("❯ \x1b[7mx\x1b[0m\n\x1b[2m────\n", None),
            ("Do you want to go on?\n❯ 1. Yes\n  2. No\n", None),
            ("~\n~\n-- INSERT --\n", None),
            ("", Some((0, 0))),
        ] {
            assert!(!is_empty(screen, cursor), "{screen:?}");
        }
    }
}
