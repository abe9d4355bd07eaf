//! Patterns such as `docs/adr/{n}-*.md`.

use serde::{Deserialize, Serialize};

/// More wildcards than this could make matching a name take noticeable time.
const MOST_WILDCARDS: usize = 6;
/// How many paths the braces that hold a `/` may stand for.
const MOST_ALTERNATIVES: usize = 256;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum PatternError {
    #[error("a pattern needs exactly one `{{n}}`, where the number stands")]
    NotOneNumber,
    #[error("a pattern has a `{{` that is not closed within its file or folder name")]
    UnclosedBrace,
    #[error("braces in a pattern hold `n`, or plain alternatives as in `{{md,rst}}`")]
    UnknownBraces,
    #[error("a pattern is relative to the repository's root, with no `..`")]
    Outside,
    #[error("a pattern may hold at most {MOST_WILDCARDS} wildcards")]
    TooManyWildcards,
    #[error("a pattern may name at most {MOST_ALTERNATIVES} folders")]
    TooManyFolders,
}

/// A numbered file or folder.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Member {
    /// `u64::MAX` where the digits are too many to count; no range holds that.
    pub number: u64,
    /// The number as the name spells it.
    pub digits: String,
    /// The path of the file or folder whose name holds the number.
    pub path: String,
    /// What the members of one entry have in common: `0007_x.up.sql` and `0007_x.down.sql` are both `0007_x`.
    pub entry: String,
}

/// The default one matches nothing.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct SeriesPattern {
    text: String,
    /// One for each folder in braces such as `{db/core,billing/db}`.
    alternatives: Vec<Vec<Component>>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
enum Component {
    AnyDepth,
    Name(Vec<Token>),
}

#[derive(Debug, Clone, PartialEq, Eq)]
enum Token {
    Char(char),
    AnyChar,
    AnyRun,
    OneOf(Vec<String>),
    Number,
}

impl Member {
    /// The last part of its entry, which a branch and the folder that it was named after have in common.
    pub fn name(&self) -> &str {
        self.entry.rsplit('/').next().unwrap_or(&self.entry)
    }

    /// Its entry without the number, which stays the same when it is renumbered.
    pub fn title(&self) -> (&str, String) {
        let folder = self.entry.rsplit_once('/').map_or("", |(folder, _)| folder);
        (folder, self.name().replacen(&self.digits, "", 1))
    }
}

impl SeriesPattern {
    pub fn parse(typed: &str) -> Result<Self, PatternError> {
        let pattern = Self::parse_with_optional_number(typed)?;
        if pattern.has_number() { Ok(pattern) } else { Err(PatternError::NotOneNumber) }
    }

    /// For files that are ordered by what they say, and may have no number in their names.
    pub fn parse_with_optional_number(typed: &str) -> Result<Self, PatternError> {
        let slashed = typed.replace('\\', "/");
        let text = names_in(&slashed).collect::<Vec<_>>().join("/");
        if text.matches("{n}").count() > 1 {
            return Err(PatternError::NotOneNumber);
        }
        if text.replace("**", "*").matches('*').count() > MOST_WILDCARDS {
            return Err(PatternError::TooManyWildcards);
        }

        let components = |path: &String| names_in(path).map(Component::parse).collect();
        let alternatives = expand_folders(&text)?.iter().map(components).collect::<Result<_, _>>()?;
        Ok(Self { text, alternatives })
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn has_number(&self) -> bool {
        self.text.contains("{n}")
    }

    /// The deepest folder that holds every member; empty for the root.
    pub fn folder(&self) -> &str {
        let plain = self.text.find(['*', '?', '{']).unwrap_or(0);
        self.text[..plain].rsplit_once('/').map_or("", |(folder, _)| folder)
    }

    pub fn spans_any_depth(&self) -> bool {
        self.alternatives.iter().any(|components| components.contains(&Component::AnyDepth))
    }

    /// Whether `file` belongs to the series, with or without a number.
    pub fn matches(&self, file: &str) -> bool {
        let names: Vec<&str> = file.split('/').collect();
        self.alternatives.iter().any(|components| match_path(components, &names, 0, &mut None))
    }

    /// The member that `file` is, or lies in.
    pub fn member(&self, file: &str) -> Option<Member> {
        let names: Vec<&str> = file.split('/').collect();
        let (depth, digits) = self.find_number(file, &names)?;
        let path = names[..=depth].join("/");
        let entry = if depth + 1 == names.len() { without_extensions(&path, digits) } else { &path }.to_owned();
        Some(Member { number: digits.parse().unwrap_or(u64::MAX), digits: digits.to_owned(), path, entry })
    }

    /// The path that `file` would have with these `digits` for its number.
    pub fn renumbered(&self, file: &str, digits: &str) -> Option<String> {
        let names: Vec<&str> = file.split('/').collect();
        let (_, old) = self.find_number(file, &names)?;
        // `old` is a part of `file`, and the same digits may also stand elsewhere in it.
        let start = old.as_ptr().addr() - file.as_ptr().addr();
        Some([&file[..start], digits, &file[start + old.len()..]].concat())
    }

    /// Which of `file`'s `names` holds the number, and its digits.
    fn find_number<'a>(&self, file: &str, names: &[&'a str]) -> Option<(usize, &'a str)> {
        let mut found = None;
        let mut alternatives = self.alternatives.iter();
        let is_match =
            file.starts_with(self.folder()) && alternatives.any(|parts| match_path(parts, names, 0, &mut found));
        found.filter(|_| is_match)
    }

    /// Whether a file beneath `folder` could belong to a member.
    pub fn may_lie_in(&self, folder: &str) -> bool {
        self.alternatives.iter().any(|components| {
            let before_any_depth = components.iter().map_while(|component| match component {
                Component::AnyDepth => None,
                Component::Name(tokens) => Some(tokens),
            });
            before_any_depth.zip(folder.split('/')).all(|(tokens, name)| match_name(tokens, name, 0, &mut None))
        })
    }
}

fn names_in(path: &str) -> impl Iterator<Item = &str> {
    path.split('/').filter(|name| !matches!(*name, "" | "."))
}

/// The patterns that `text` stands for, once each pair of braces with a `/` in it has given way to one alternative.
fn expand_folders(text: &str) -> Result<Vec<String>, PatternError> {
    let mut expanded = Vec::new();
    let mut pending = vec![text.to_owned()];
    while let Some(text) = pending.pop() {
        let braces = text.match_indices('{').find_map(|(open, _)| {
            let (inside, after) = text[open + 1..].split_once('}')?;
            (inside.contains('/') && inside.contains(',') && !inside.contains('{')).then_some((open, inside, after))
        });
        match braces {
            Some((open, inside, after)) => {
                pending.extend(inside.split(',').map(|folder| [&text[..open], folder, after].concat()));
            }
            None => expanded.push(text),
        }
        if expanded.len() + pending.len() > MOST_ALTERNATIVES {
            return Err(PatternError::TooManyFolders);
        }
    }
    Ok(expanded)
}

impl Component {
    fn parse(name: &str) -> Result<Self, PatternError> {
        if name == ".." {
            return Err(PatternError::Outside);
        }
        if name == "**" {
            return Ok(Self::AnyDepth);
        }
        let mut tokens = Vec::new();
        let mut chars = name.chars();
        while let Some(c) = chars.next() {
            match c {
                '*' if tokens.last() == Some(&Token::AnyRun) => {}
                '*' => tokens.push(Token::AnyRun),
                '?' => tokens.push(Token::AnyChar),
                '{' => {
                    let (inside, rest) = chars.as_str().split_once('}').ok_or(PatternError::UnclosedBrace)?;
                    tokens.push(Token::from_braces(inside)?);
                    chars = rest.chars();
                }
                _ => tokens.push(Token::Char(c)),
            }
        }
        Ok(Self::Name(tokens))
    }
}

impl Token {
    fn from_braces(inside: &str) -> Result<Self, PatternError> {
        if inside == "n" {
            Ok(Self::Number)
        } else if inside.contains(',') && !inside.contains(['{', '*', '?']) {
            Ok(Self::OneOf(inside.split(',').map(str::to_owned).collect()))
        } else {
            Err(PatternError::UnknownBraces)
        }
    }
}

/// Whether `components` match `names[at..]` or a folder on the way to it. `found` gets the numbered name.
fn match_path<'a>(
    components: &[Component],
    names: &[&'a str],
    at: usize,
    found: &mut Option<(usize, &'a str)>,
) -> bool {
    match components.split_first() {
        None => true,
        Some((Component::AnyDepth, rest)) => (at..names.len()).any(|next| match_path(rest, names, next, found)),
        Some((Component::Name(tokens), rest)) => {
            let mut digits = None;
            if !names.get(at).is_some_and(|name| match_name(tokens, name, 0, &mut digits)) {
                return false;
            }
            if let Some(digits) = digits {
                *found = Some((at, digits));
            }
            match_path(rest, names, at + 1, found)
        }
    }
}

fn match_name<'a>(tokens: &[Token], name: &'a str, at: usize, digits: &mut Option<&'a str>) -> bool {
    let Some((token, rest)) = tokens.split_first() else {
        return at == name.len();
    };
    let tail = &name[at..];
    match token {
        Token::Char(wanted) => {
            tail.chars().next().is_some_and(|c| c.eq_ignore_ascii_case(wanted))
                && match_name(rest, name, at + wanted.len_utf8(), digits)
        }
        Token::AnyChar => tail.chars().next().is_some_and(|c| match_name(rest, name, at + c.len_utf8(), digits)),
        Token::AnyRun => (at..=name.len()).any(|end| name.is_char_boundary(end) && match_name(rest, name, end, digits)),
        Token::OneOf(options) => options
            .iter()
            .any(|option| tail.starts_with(option.as_str()) && match_name(rest, name, at + option.len(), digits)),
        Token::Number => {
            let length = tail.bytes().take_while(u8::is_ascii_digit).count();
            *digits = Some(&tail[..length]);
            length > 0 && match_name(rest, name, at + length, digits)
        }
    }
}

/// `path` without its extension and any `.up` or `.down`, provided that its name keeps the number.
fn without_extensions<'a>(path: &'a str, digits: &str) -> &'a str {
    let name_of = |path: &'a str| path.rsplit('/').next().unwrap_or(path);
    let stem = path.rsplit_once('.').filter(|(stem, end)| !end.contains('/') && name_of(stem).contains(digits));
    let stem = stem.map_or(path, |(stem, _)| stem);
    stem.strip_suffix(".up").or_else(|| stem.strip_suffix(".down")).unwrap_or(stem)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn braces_may_hold_whole_folders() {
        let pattern = SeriesPattern::parse("{core/db/migration,billing/sql}/V{n}__*.sql").unwrap();
        assert_eq!(pattern.member("billing/sql/V7__a.sql").unwrap().number, 7);
        assert_eq!(pattern.member("core/db/migration/V8__a.sql").unwrap().number, 8);
        assert_eq!(pattern.member("core/sql/V9__a.sql"), None);
        assert!(pattern.may_lie_in("core/db") && !pattern.may_lie_in("billing/db"));
        assert_eq!(SeriesPattern::parse("{../a,b}/{n}"), Err(PatternError::Outside));
        assert_eq!(SeriesPattern::parse(&("{a/b,c}".repeat(9) + "{n}")), Err(PatternError::TooManyFolders));
    }

    #[test]
    fn only_the_number_itself_is_renumbered() {
        let pattern = SeriesPattern::parse("v2/V2_{n}__*").unwrap();
        assert_eq!(pattern.renumbered("v2/V2_2__oauth2/2.sql", "13").unwrap(), "v2/V2_13__oauth2/2.sql");
    }

    fn member(pattern: &str, file: &str) -> Option<(u64, String)> {
        SeriesPattern::parse(pattern).unwrap().member(file).map(|member| (member.number, member.entry))
    }

    #[test]
    fn the_number_is_a_whole_run_of_digits() {
        assert_eq!(member("adr/{n}-*.md", "adr/0012-x-3.md"), Some((12, "adr/0012-x-3".into())));
        assert_eq!(member("V1_{n}__*.sql", "V1_252__a.sql"), Some((252, "V1_252__a".into())));
        assert_eq!(member("t/*{n}.txt", "t/case120.txt"), Some((120, "t/case120".into())));
        assert_eq!(member("adr/{n}-*.md", "adr/template.md"), None);
        assert_eq!(member("adr/{n}-*.md", "adr/old/0001-x.md"), None);
    }

    #[test]
    fn up_and_down_files_are_one_entry() {
        assert_eq!(member("m/{n}_*.sql", "m/0007_x.up.sql"), member("m/{n}_*.sql", "m/0007_x.down.sql"));
        assert_ne!(member("m/{n}_*.sql", "m/0007_v1.2.sql"), member("m/{n}_*.sql", "m/0007_v1.3.sql"));
    }

    #[test]
    fn a_numbered_folder_is_one_entry() {
        assert_eq!(member("cases/{n}-*/", "cases/04-a.b/in/x.txt"), Some((4, "cases/04-a.b".into())));
        assert_eq!(member("cases/{n}-*/case.md", "cases/04-a/case.md"), Some((4, "cases/04-a".into())));
        assert_eq!(member("cases/{n}-*/case.md", "cases/04-a/other.md"), None);
    }

    #[test]
    fn any_depth_and_alternatives_match() {
        assert_eq!(member("**/adr/{n}-*.{md,rst}", "a/b/adr/3-x.rst"), Some((3, "a/b/adr/3-x".into())));
        assert_eq!(member("**/adr/{n}-*.{md,rst}", "adr/3-x.txt"), None);
    }

    #[test]
    fn only_folders_on_the_way_are_entered() {
        let pattern = SeriesPattern::parse("apps/*/m/{n}_*.py").unwrap();
        assert_eq!(pattern.folder(), "apps");
        assert!(pattern.may_lie_in("apps/shop/m"));
        assert!(!pattern.may_lie_in("apps/shop/views"));
        assert!(!pattern.may_lie_in("apps/shop/m/__pycache__"));
    }

    #[test]
    fn a_malformed_pattern_is_refused() {
        assert_eq!(SeriesPattern::parse("adr/*.md"), Err(PatternError::NotOneNumber));
        assert_eq!(SeriesPattern::parse("{n}/{n}"), Err(PatternError::NotOneNumber));
        assert_eq!(SeriesPattern::parse("{n}-{slug}.md"), Err(PatternError::UnknownBraces));
        assert_eq!(SeriesPattern::parse("{n}.{md"), Err(PatternError::UnclosedBrace));
        assert_eq!(SeriesPattern::parse("../{n}"), Err(PatternError::Outside));
    }
}
