use std::process::ExitCode;

use mesh_client::Result;
use mesh_client::describe::{age, gaps, some_of};
use mesh_client::git::{SeriesListed, describe};
use mesh_core::series::{Duplicate, Holding, Hole, pad};
use mesh_core::text::{clip, count};
use mesh_git::numbers::{Source, SourceKind, SurveyOptions};
use mesh_proto::Number;

use super::NO_SERIES;
use crate::commands::{Context, DONE};
use crate::output::Text;

/// How many of the highest unlanded numbers and duplicates are shown without `--all`.
const LATEST: usize = 15;

/// Show the holes, duplicates and outliers of a series, and who holds what has not landed
#[derive(clap::Args)]
#[command(after_help = "Example: meshctl number list adr")]
pub struct Args {
    /// As .mesh.toml names it [default: every series]
    series: Option<String>,
    /// The branch on which work lands [default: as in .mesh.toml]
    #[arg(long, value_name = "REF")]
    base: Option<String>,
    /// Also read this commit, though no branch or tag may lead to it
    #[arg(long, value_name = "REF")]
    head: Option<String>,
    /// As for `number check`; this command refuses nothing anyway
    #[arg(long = "accept")]
    _accept: bool,
    /// Fetch every remote first
    #[arg(long)]
    fetch: bool,
    /// Cut no list short
    #[arg(long)]
    all: bool,
}

impl Args {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        let options = SurveyOptions { base: self.base, head: self.head, fetch: self.fetch, ..Default::default() };
        let listed = cx.client.list_numbers(self.series.as_deref(), &options)?;
        cx.out.show(&listed, |text| {
            text.lines(listed.series.is_empty().then_some(NO_SERIES));
            listed.series.iter().for_each(|series| write(text, series, if self.all { usize::MAX } else { LATEST }));
            text.lines(describe::old_fetch(&listed.freshness));
        });
        DONE
    }
}

fn write(text: &mut Text, listed: &SeriesListed, most: usize) {
    let next = listed.next.as_ref().map_or("its range is used up".to_owned(), |next| format!("the next is {next}"));
    text.heading(format!("{} ({}): {next}", listed.surveyed.series, listed.pattern));
    text.table(listed.surveyed.sources.iter().map(source_row));
    let spell = |&Hole { first, last }: &Hole| match first == last {
        true => pad(first, listed.width),
        false => format!("{}-{}", pad(first, listed.width), pad(last, listed.width)),
    };
    for (label, all) in
        [("holes", listed.holes.iter().map(spell).collect()), ("outliers", listed.surveyed.outliers.clone())]
    {
        text.lines((!all.is_empty()).then(|| format!("{label}: {}", some_of(&all, most))));
    }
    let is_accepted = |number: &String| !listed.surveyed.outliers.contains(number);
    let duplicates = listed.duplicates.iter().filter(|duplicate| duplicate.on_base);
    section(text, "duplicates on the base", duplicates.map(duplicate_row).collect(), most);
    let files = listed.unlanded.iter().filter(|holding| most == usize::MAX || is_accepted(&holding.number));
    section(text, "not landed", files.filter_map(|holding| holding_row(holding, &listed.duplicates)).collect(), most);
    section(text, "reserved", listed.reservations.iter().map(reservation_row).collect(), most);
    text.lines(gaps(&listed.surveyed.gaps));
}

/// The last `most` rows, which are the highest numbers.
fn section(text: &mut Text, label: &str, mut rows: Vec<Vec<String>>, most: usize) {
    match rows.len() {
        0 => return,
        all if all <= most => text.line(format!("{label}:")),
        all => text.line(format!("{label} (the last {most} of {all}; --all lists them):")),
    }
    text.table(rows.split_off(rows.len().saturating_sub(most)));
}

fn source_row(source: &Source) -> Vec<String> {
    let kind = match source.kind {
        SourceKind::Base => "base",
        SourceKind::Branches => "branches",
        SourceKind::History => "history",
        SourceKind::Worktree => "worktree",
        SourceKind::Footprint => "footprint",
        SourceKind::Mesh => "mesh",
    };
    let held = match (&source.error, &source.highest) {
        (Some(_), _) => "not read".to_owned(),
        (None, Some(highest)) => format!("{}, up to {highest}", count(source.numbers, "number")),
        (None, None) => count(source.numbers, "number"),
    };
    vec![kind.to_owned(), source.name.clone(), held]
}

fn duplicate_row(Duplicate { number, paths, baselined, .. }: &Duplicate) -> Vec<String> {
    let names = some_of(paths.iter().map(|path| file_name(path)), 4);
    vec![number.clone(), names, if *baselined { "in the baseline" } else { "" }.to_owned()]
}

fn holding_row(
    Holding { number, path, branches, worktrees, .. }: &Holding,
    duplicates: &[Duplicate],
) -> Option<Vec<String>> {
    let path = path.as_ref()?;
    let mark = if duplicates.iter().any(|duplicate| duplicate.paths.contains(path)) { "duplicate" } else { "" };
    Some(vec![
        number.clone(),
        file_name(path).to_owned(),
        some_of(worktrees.iter().chain(branches), 2),
        mark.to_owned(),
    ])
}

fn reservation_row(Number { number, session, node, state, why, age_seconds, .. }: &Number) -> Vec<String> {
    let when = format!("{state} {} ago", age(*age_seconds));
    vec![number.clone(), format!("{session}@{node}"), when, clip(why, 200).into_owned()]
}

fn file_name(path: &str) -> &str {
    path.trim_end_matches('/').rsplit('/').next().unwrap_or(path)
}
