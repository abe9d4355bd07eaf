//! Recognising numbered series among a repository's files.

use std::collections::{BTreeMap, BTreeSet};

use mesh_core::series::{MIGRATION_FOLDERS, SeriesPattern, TimestampFormat};

use crate::Config;

const DECISION_FOLDERS: [&str; 6] =
    ["adr", "adrs", "decisions", "decision-records", "architecture-decisions", "architecture-decision-records"];
const MEDIA: [&str; 12] = ["png", "jpg", "jpeg", "gif", "svg", "webp", "ico", "mp3", "mp4", "wav", "woff", "woff2"];

/// What the names of one series have in common.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Shape<'a> {
    folder: &'a str,
    prefix: &'a str,
    separator: &'a str,
    is_folder: bool,
}

struct Numbered<'a> {
    file: &'a str,
    digits: &'a str,
    /// What follows the digits in the name.
    rest: &'a str,
}

/// A series that the names of files show.
pub(super) struct Found {
    /// What such a series is called, such as `migration`.
    pub noun: String,
    pub folder: String,
    pub pattern: String,
    /// One of its files.
    pub example: String,
    pub numbers: BTreeSet<u64>,
    pub is_flyway: bool,
}

pub(super) const MIGRATION: &str = "migration";
pub(super) const SPEC: &str = "spec";

/// Each series that `config` does not cover yet. Migrations named by their times count only `with_order`.
pub(super) fn find(files: &[String], config: &Config, with_order: bool) -> Vec<Found> {
    let mut groups: BTreeMap<Shape, Vec<Numbered>> = BTreeMap::new();
    for (shape, numbered) in files.iter().filter_map(|file| first_numbered_name(file)) {
        groups.entry(shape).or_default().push(numbered);
    }
    let superseded = |shape: &Shape| {
        let later = |other: &Shape| other.folder == shape.folder && version(other.prefix) > version(shape.prefix);
        shape.is_flyway() && groups.keys().any(|other| other.is_flyway() && later(other))
    };
    let is_covered = |members: &[Numbered]| members.iter().any(|member| config.series_of(member.file).is_some());

    let found = |(shape, members): (&Shape, &Vec<Numbered>)| {
        let by_convention = || shape.by_convention(members).filter(|_| with_order).map(str::to_owned);
        Some(Found {
            noun: by_convention().or_else(|| shape.kind(members))?,
            folder: shape.folder.to_owned(),
            pattern: shape.pattern(members)?,
            example: members.last()?.file.to_owned(),
            numbers: members.iter().filter_map(|member| member.digits.parse().ok()).collect(),
            is_flyway: shape.is_flyway(),
        })
    };
    groups.iter().filter(|(shape, members)| !superseded(shape) && !is_covered(members)).filter_map(found).collect()
}

/// A name for each that `config` does not use.
pub(super) fn names(all: &[Found], config: &Config) -> Vec<String> {
    let mut taken: BTreeSet<String> = config.series.iter().map(|series| series.name.to_lowercase()).collect();
    let name = |found: &Found| {
        let is_only_one = all.iter().filter(|other| other.noun == found.noun).count() == 1;
        unused_name(&found.folder, &found.noun, is_only_one, &mut taken)
    };
    all.iter().map(name).collect()
}

fn first_numbered_name(file: &str) -> Option<(Shape<'_>, Numbered<'_>)> {
    let starts = [0].into_iter().chain(file.match_indices('/').map(|(slash, _)| slash + 1));
    starts.into_iter().find_map(|start| {
        let name = file[start..].split('/').next()?;
        let is_folder = start + name.len() < file.len();
        let (prefix, digits, rest) = split_flyway(name).or_else(|| split_plain(name))?;
        let separator = ["__", "-", "_", " ", "."].into_iter().find(|separator| rest.starts_with(separator));
        // A folder such as `v2` or `k8s` is no member, and may hold a series of its own.
        let separator = separator.or((rest.is_empty() && (prefix.is_empty() || digits.len() > 1)).then_some(""))?;
        // Nor is an app such as `oauth2_login`, with its own migrations.
        if !prefix.is_empty() && file[start..].split('/').any(|name| MIGRATION_FOLDERS.contains(&name)) {
            return None;
        }
        let folder = file[..start].trim_end_matches('/');
        Some((Shape { folder, prefix, separator, is_folder }, Numbered { file, digits, rest }))
    })
}

/// `V1_252__name.sql`, whose last number counts.
fn split_flyway(name: &str) -> Option<(&str, &str, &str)> {
    let version = name.split_once("__")?.0;
    let prefix = version.trim_end_matches(|c: char| c.is_ascii_digit());
    let is_version = version.strip_prefix('V')?.chars().all(|c| c.is_ascii_digit() || "._".contains(c));
    (is_version && prefix.len() < version.len()).then(|| (prefix, &version[prefix.len()..], &name[version.len()..]))
}

/// `0007-name.md`, `ADR-7.md` or `test_007_name.py`.
fn split_plain(name: &str) -> Option<(&str, &str, &str)> {
    let (prefix, numbered) = name.split_at(name.find(|c: char| !c.is_ascii_alphabetic() && !"-_".contains(c))?);
    let (digits, rest) = numbered.split_at(numbered.find(|c: char| !c.is_ascii_digit()).unwrap_or(numbered.len()));
    (!digits.is_empty()).then_some((prefix, digits, rest))
}

fn version(prefix: &str) -> Vec<u64> {
    prefix.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse().ok()).collect()
}

impl Numbered<'_> {
    /// `20251221071758`, `251221` or `2025-12-21`.
    fn is_timestamp(&self) -> bool {
        let is_year = self.digits.len() == 4 && (self.digits.starts_with("19") || self.digits.starts_with("20"));
        let month_follows = self.rest.get(1..3).is_some_and(|month| month.bytes().all(|byte| byte.is_ascii_digit()));
        (self.digits.len() >= 6 && !self.digits.starts_with('0')) || (is_year && month_follows)
    }

    fn extension(&self) -> &str {
        self.rest.rsplit_once('.').map_or("", |(_, extension)| extension)
    }
}

impl Shape<'_> {
    fn is_flyway(&self) -> bool {
        self.prefix.starts_with('V') && self.separator == "__"
    }

    /// A series that only a tool's conventions tell from dated notes or chance: migrations named by their times, as
    /// Rails, goose and sqlx write them, and numbered folders of specifications.
    fn by_convention(&self, members: &[Numbered]) -> Option<&'static str> {
        let parent = self.folder.rsplit('/').next().unwrap_or_default().to_ascii_lowercase();
        let has_spec = members.iter().any(|member| member.file.ends_with("/spec.md"));
        if parent == "specs" && self.is_folder && self.prefix.is_empty() && has_spec && !members[0].is_timestamp() {
            return Some(SPEC);
        }

        let is_timed = members.iter().any(|member| TimestampFormat::of(member.digits).is_some());
        let all_end_in =
            |endings: &[&str]| members.iter().all(|member| endings.iter().any(|end| member.file.ends_with(end)));
        let in_usual_folder = MIGRATION_FOLDERS.contains(&parent.as_str()) && all_end_in(&[".sql", ".rb", ".go"]);
        // Dumps are named by their times too, but are not kept with the schema.
        let in_schema_folder = ["db", "schema", "sql"].contains(&parent.as_str()) && all_end_in(&[".sql"]);
        let is_plain = self.prefix.is_empty() && self.separator == "_" && (in_usual_folder || in_schema_folder);
        (is_timed && (self.is_flyway() || is_plain)).then_some(MIGRATION)
    }

    /// What to call such a series, or `None` if these names are not one.
    fn kind(&self, members: &[Numbered]) -> Option<String> {
        let counted: Vec<&Numbered> = members.iter().filter(|member| !member.is_timestamp()).collect();
        let is_dated = counted.len() * 2 <= members.len() || version(self.prefix).iter().any(|&part| part >= 1900);
        let folder = self.folder.to_ascii_lowercase();
        let parent = folder.rsplit('/').next().unwrap_or_default();
        // Drizzle's snapshots and Flyway's undo scripts follow the numbers of the migrations beside them.
        let is_companion = parent == "meta" || (self.prefix == "U" && self.separator == "__");
        if is_dated || is_companion || (!self.is_folder && members.iter().all(|m| MEDIA.contains(&m.extension()))) {
            return None;
        }
        let is_padded = counted.iter().any(|member| member.digits.starts_with('0'));
        let is_sql = self.prefix.is_empty() && is_padded && counted.iter().all(|member| member.extension() == "sql");
        let in_tests = folder.split('/').any(|name| ["test", "case", "spec"].iter().any(|word| name.contains(word)));
        if DECISION_FOLDERS.contains(&parent) || self.prefix.trim_end_matches(['-', '_']).eq_ignore_ascii_case("adr") {
            Some("adr".to_owned())
        } else if self.is_flyway()
            || (self.prefix.is_empty() && MIGRATION_FOLDERS.contains(&parent))
            || (is_sql && !in_tests)
        {
            Some(MIGRATION.to_owned())
        } else {
            let name = parent
                .strip_suffix('s')
                .filter(|stem| !stem.ends_with(['s', 'e']) || *stem == "case")
                .unwrap_or(parent);
            ((is_padded || in_tests) && counts_up(&counted)).then(|| slug(name))
        }
    }

    fn pattern(&self, members: &[Numbered]) -> Option<String> {
        let extensions: BTreeSet<&str> = members.iter().map(Numbered::extension).collect();
        let only_extension = extensions.first().filter(|first| extensions.len() == 1 && !first.is_empty());
        let ending = match (self.separator, only_extension.filter(|_| !self.is_folder)) {
            ("", _) => String::new(),
            (".", Some(extension)) if members.iter().all(|m| m.rest[1..] == **extension) => format!(".{extension}"),
            (separator, Some(extension)) => format!("{separator}*.{extension}"),
            (separator, None) => format!("{separator}*"),
        };
        let path = format!("{}/{}{{n}}{ending}", self.folder, self.prefix);
        let pattern = SeriesPattern::parse(&path).ok()?;
        members.iter().any(|member| pattern.member(member.file).is_some()).then(|| pattern.as_str().to_owned())
    }
}

/// Whether there are at least three numbers, most of them right after another, unlike `404.html` and `500.html`.
fn counts_up(members: &[&Numbered]) -> bool {
    let numbers: BTreeSet<u64> = members.iter().filter_map(|member| member.digits.parse().ok()).collect();
    let following = numbers.iter().filter(|&&number| number > 0 && numbers.contains(&(number - 1))).count();
    numbers.len() >= 3 && following * 2 >= numbers.len() - 1
}

/// `migration` for the only one; else after the nearest telling folder, as in `shop-migration`.
fn unused_name(folder: &str, kind: &str, is_only_one: bool, taken: &mut BTreeSet<String>) -> String {
    let plain = is_only_one.then(|| kind.to_owned());
    let is_telling =
        |name: &String| !name.starts_with(kind) && !["db", "doc", "docs", "series"].contains(&name.as_str());
    let qualified = folder.rsplit('/').map(slug).filter(is_telling).map(|owner| format!("{owner}-{kind}"));
    let numbered = [kind.to_owned()].into_iter().chain((2..).map(|number| format!("{kind}-{number}")));
    plain.into_iter().chain(qualified).chain(numbered).find(|name| taken.insert(name.clone())).unwrap_or_default()
}

fn slug(name: &str) -> String {
    let words = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    Some(words.collect::<Vec<_>>().join("-").to_ascii_lowercase())
        .filter(|slug| !slug.is_empty())
        .unwrap_or("series".into())
}
